#include "runtime/autograd.h"

#include "runtime/c_api/array_handle.h"

using namespace opperf;
using namespace opperf::c_api;

namespace {

autograd::GradReq request_of(uint32_t code) {
  if (code > 3) fail<BadArgument>("gradient request ", code, " is not one of 0 to 3");
  // MXNet's 2 is "write in place".
  return code == 2 ? autograd::GradReq::write : static_cast<autograd::GradReq>(code);
}

std::vector<Array> head_gradients_at(NDArrayHandle* handles, uint32_t count) {
  if (handles == nullptr) return {};
  std::vector<Array> gradients(count);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (handles[i] != nullptr) gradients[i] = array_at(handles[i], "ograd_handles");
  }
  return gradients;
}

}  // namespace

int MXAutogradSetIsRecording(int is_recording, int* prev) {
  const bool earlier = autograd::set_recording(is_recording != 0);
  if (prev != nullptr) *prev = earlier ? 1 : 0;
  return 0;
}

int MXAutogradSetIsTraining(int is_training, int* prev) {
  const bool earlier = autograd::set_training(is_training != 0);
  if (prev != nullptr) *prev = earlier ? 1 : 0;
  return 0;
}

int MXAutogradIsRecording(bool* curr) {
  return guarded([&] { deref(curr, "curr") = autograd::is_recording(); });
}

int MXAutogradIsTraining(bool* curr) {
  return guarded([&] { deref(curr, "curr") = autograd::is_training(); });
}

int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle* var_handles, uint32_t* reqs_array,
                            NDArrayHandle* grad_handles) {
  return guarded([&] {
    const std::vector<Array> variables = arrays_at(var_handles, num_var, "var_handles");
    const std::vector<Array> gradients = arrays_at(grad_handles, num_var, "grad_handles");
    const std::span<uint32_t> requests = list_at(reqs_array, num_var, "reqs_array");
    for (size_t i = 0; i < variables.size(); ++i) {
      autograd::mark_variable(variables[i], gradients[i], request_of(requests[i]));
    }
  });
}

int MXAutogradBackwardEx(uint32_t num_output, NDArrayHandle* output_handles,
                         NDArrayHandle* ograd_handles, uint32_t num_variables,
                         NDArrayHandle* var_handles, int retain_graph, int create_graph,
                         int /*is_train*/, NDArrayHandle** grad_handles, int** grad_stypes) {
  thread_local HandleList list;
  return guarded([&] {
    if (create_graph != 0)
      fail<Unsupported>(
          "backward: create_graph asks for gradients of gradients, which are not supported");
    const std::vector<Array> heads = arrays_at(output_handles, num_output, "output_handles");
    const std::vector<Array> head_gradients = head_gradients_at(ograd_handles, num_output);
    if (num_variables == 0) return autograd::backward(heads, head_gradients, retain_graph != 0);
    NDArrayHandle*& handles = deref(grad_handles, "grad_handles");
    int*& storages = deref(grad_stypes, "grad_stypes");
    list.assign(autograd::gradients(heads, arrays_at(var_handles, num_variables, "var_handles"),
                                    head_gradients, retain_graph != 0));
    handles = list.handles.data();
    storages = list.storages.data();
  });
}

int MXAutogradBackward(uint32_t num_output, NDArrayHandle* output_handles,
                       NDArrayHandle* ograd_handles, int retain_graph) {
  return MXAutogradBackwardEx(num_output, output_handles, ograd_handles, 0, nullptr, retain_graph,
                              0, 1, nullptr, nullptr);
}

int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle* out) {
  return guarded([&] {
    NDArrayHandle& result = deref(out, "out");
    Array gradient = autograd::gradient_of(array_at(handle));
    result = gradient ? new_handle(std::move(gradient)) : nullptr;
  });
}
