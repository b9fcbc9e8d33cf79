// Reverse-mode differentiation of imperative calls. The switches belong to the calling thread.
#pragma once

#include <vector>

#include "runtime/array.h"
#include "runtime/execute.h"

namespace opperf::autograd {

/// What `backward` does with a variable's gradient array. The values are MXNet's codes.
enum class GradReq : uint8_t { none = 0, write = 1, add = 3 };

bool is_recording();
bool is_training();
/// Each returns the earlier setting.
bool set_recording(bool recording);
bool set_training(bool training);

/// Records calls while it exists.
class Record {
 public:
  explicit Record(bool training = true)
      : was_recording_(set_recording(true)), was_training_(set_training(training)) {}
  Record(const Record&) = delete;
  Record& operator=(const Record&) = delete;
  ~Record() {
    set_recording(was_recording_);
    set_training(was_training_);
  }

 private:
  bool was_recording_;
  bool was_training_;
};

/// Makes `array` a variable whose gradient goes to `gradient`, and forgets how it was computed.
void mark_variable(const Array& array, const Array& gradient, GradReq request = GradReq::write);
/// As `mark_variable`, with a new gradient array of zeros, which it returns.
Array attach_gradient(const Array& array, GradReq request = GradReq::write);
/// Null unless `array` is a variable.
Array gradient_of(const Array& array);

/// Sends gradients from `heads` to the variables that they were computed from. A head gradient that
/// is null or left out is all ones. Unless `retain_graph` is set, the recorded values are freed.
void backward(const std::vector<Array>& heads, const std::vector<Array>& head_gradients = {},
              bool retain_graph = false);

/// As `backward`, but returns the gradients of `variables` and leaves their own arrays alone.
std::vector<Array> gradients(const std::vector<Array>& heads, const std::vector<Array>& variables,
                             const std::vector<Array>& head_gradients = {},
                             bool retain_graph = false);

/// For after an unrecorded write. As in MXNet, gradients still pass through the array as they would
/// have; but once a backward pass has freed its history, the array starts afresh.
void note_overwritten(const Array& array);

/// `execute`, in this thread's training mode, and recorded if this thread is recording.
std::vector<Array> execute_recorded(const PlanPtr& plan, std::span<const Array> inputs,
                                    std::span<const Array> outputs);

}  // namespace opperf::autograd
