// The C API as a C program sees it. tools/test --full runs this with leak checks.
#include "include/opperf/c_api.h"

#include <dlpack/dlpack.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

namespace {

class CApi : public testing::Test {
 protected:
  void TearDown() override {
    for (const auto& [handle, free] : owned_) EXPECT_EQ(free(handle), 0);
    int64_t live = -1;
    int64_t peak = 0;
    EXPECT_EQ(MXNDArrayWaitAll(), 0);
    EXPECT_EQ(OpperfGetMemoryUse(1, 0, &live, &peak), 0);
    EXPECT_EQ(live, 0) << "pooled memory is leaked";
  }

  /// Somewhere for a new handle to go.
  void** out(int (*free)(void*)) { return &owned_.emplace_back(nullptr, free).first; }
  void** new_array() { return out(MXNDArrayFree); }
  void** new_symbol() { return out(MXSymbolFree); }
  void** new_object() { return out(OpperfObjectRelease); }

  NDArrayHandle array(const std::vector<float>& values) {
    const auto size = static_cast<uint32_t>(values.size());
    void** handle = new_array();
    EXPECT_EQ(MXNDArrayCreateEx(&size, 1, 1, 0, 0, 0, handle), 0);
    EXPECT_EQ(MXNDArraySyncCopyFromCPU(*handle, values.data(), size), 0);
    return *handle;
  }

  static OpHandle op(const char* name) {
    OpHandle handle = nullptr;
    EXPECT_EQ(NNGetOpHandle(name, &handle), 0);
    return handle;
  }

  static testing::AssertionResult refused(int status, const std::string& part) {
    if (status == -1 && std::string(MXGetLastError()).find(part) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << status << ", error: " << MXGetLastError();
  }

  /// Calls the function with each of its pointers null in turn, and then as it is.
  template <class... Parameters, class... Arguments>
  static void needs_every_pointer(const char* name, int (*function)(Parameters...),
                                  Arguments... arguments) {
    const std::tuple<Parameters...> valid(arguments...);
    const auto with_null = [&]<size_t kAt>(std::integral_constant<size_t, kAt>) {
      if constexpr (std::is_pointer_v<std::tuple_element_t<kAt, std::tuple<Parameters...>>>) {
        std::tuple<Parameters...> changed = valid;
        if (std::exchange(std::get<kAt>(changed), nullptr) == nullptr) return;
        EXPECT_TRUE(refused(std::apply(function, changed), "null")) << name << ", argument " << kAt;
      }
    };
    [&]<size_t... kAt>(std::index_sequence<kAt...>) {
      (with_null(std::integral_constant<size_t, kAt>()), ...);
    }
    (std::index_sequence_for<Parameters...>());
    EXPECT_EQ(std::apply(function, valid), 0) << name << ": " << MXGetLastError();
  }

  // Somewhere for results that the tests do not look at.
  int number = 0;
  uint32_t count = 0;
  const char* text = nullptr;
  const char** texts = nullptr;
  const int* numbers = nullptr;

 private:
  std::deque<std::pair<void*, int (*)(void*)>> owned_;
};

#define CHECK_POINTERS(function, ...) needs_every_pointer(#function, function, __VA_ARGS__)

TEST_F(CApi, NullPointersAreErrorsForArraysAndOperators) {
  NDArrayHandle x = array({1, 2});
  NDArrayHandle gradient = array({0, 0});
  const uint32_t size = 2;
  const int64_t wide_size = 2;
  const int64_t* wide_sizes = nullptr;
  std::array<float, 2> data = {3, 4};
  void* pointer = nullptr;
  bool flag = false;
  CHECK_POINTERS(MXGetVersion, &number);
  CHECK_POINTERS(MXIsNumpyShape, &number);
  CHECK_POINTERS(MXAutogradIsRecording, &flag);
  CHECK_POINTERS(MXAutogradIsTraining, &flag);
  CHECK_POINTERS(MXListAllOpNames, &count, &texts);
  CHECK_POINTERS(NNGetOpHandle, "relu", &pointer);
  CHECK_POINTERS(MXSymbolGetAtomicSymbolName, op("relu"), &text);
  CHECK_POINTERS(MXSymbolGetAtomicSymbolInfo, op("sum"), &text, &text, &count, &texts, &texts,
                 &texts, &text, nullptr);
  CHECK_POINTERS(MXNDArrayCreateEx, &size, 1, 1, 0, 0, 0, new_array());
  CHECK_POINTERS(MXNDArrayCreateEx64, &wide_size, 1, 1, 0, 0, 0, new_array());
  CHECK_POINTERS(MXNDArrayCreateNone, new_array());
  CHECK_POINTERS(MXShallowCopyNDArray, x, new_array());
  CHECK_POINTERS(MXNDArrayDetach, x, new_array());
  CHECK_POINTERS(OpperfNDArrayReadOnly, x, new_array());
  CHECK_POINTERS(OpperfNDArrayCopy, x, gradient);
  CHECK_POINTERS(MXNDArraySyncCopyFromCPU, x, data.data(), 2);
  CHECK_POINTERS(MXNDArraySyncCopyToCPU, x, data.data(), 2);
  CHECK_POINTERS(MXNDArrayGetShapeEx, x, &number, &numbers);
  CHECK_POINTERS(MXNDArrayGetShapeEx64, x, &number, &wide_sizes);
  CHECK_POINTERS(MXNDArrayGetDType, x, &number);
  CHECK_POINTERS(MXNDArrayGetContext, x, &number, &number);
  CHECK_POINTERS(MXNDArrayGetStorageType, x, &number);
  CHECK_POINTERS(MXNDArrayWaitToRead, x);
  CHECK_POINTERS(MXNDArrayWaitToWrite, x);
  CHECK_POINTERS(MXNDArrayToDLPack, x, &pointer);
  CHECK_POINTERS(MXNDArrayFromDLPackEx, pointer, false, new_array());
  CHECK_POINTERS(OpperfNDArrayToDLPackVersioned, x, &pointer);
  CHECK_POINTERS(OpperfNDArrayFromDLPackVersioned, pointer, new_array());

  uint32_t write = 1;
  CHECK_POINTERS(MXAutogradMarkVariables, 1, &x, &write, &gradient);
  CHECK_POINTERS(MXNDArrayGetGrad, x, new_array());
  const char* key = "scalar";
  const char* value = "3";
  NDArrayHandle* outputs = nullptr;
  MXAutogradSetIsRecording(1, nullptr);
  CHECK_POINTERS(MXImperativeInvokeEx, op("_mul_scalar"), 1, &x, &number, &outputs, 1, &key, &value,
                 &numbers);
  MXAutogradSetIsRecording(0, nullptr);
  NDArrayHandle y = *new_array() = outputs[0];
  int* storages = nullptr;
  CHECK_POINTERS(MXAutogradBackwardEx, 1, &y, nullptr, 1, &x, 0, 0, 1, &outputs, &storages);
  EXPECT_EQ(MXNDArraySyncCopyToCPU(*new_array() = outputs[0], data.data(), 2), 0);
  EXPECT_EQ(data, (std::array<float, 2>{3, 3}));
}

TEST_F(CApi, NullPointersAreErrorsForSymbolsAndCachedOps) {
  void** x = new_symbol();
  void** sum = new_symbol();
  void** cached = out(MXFreeCachedOp);
  const char* key = "keepdims";
  const char* value = "True";
  CHECK_POINTERS(MXSymbolCreateVariable, "x", x);
  CHECK_POINTERS(MXSymbolCreateAtomicSymbol, op("sum"), 1, &key, &value, sum);
  EXPECT_TRUE(refused(MXSymbolListOutputs(*sum, &count, &texts), "has not given inputs"));
  CHECK_POINTERS(MXSymbolCompose, *sum, nullptr, 1, nullptr, x);
  CHECK_POINTERS(MXSymbolCreateGroup, 1, sum, new_symbol());
  CHECK_POINTERS(MXSymbolCopy, *sum, new_symbol());
  CHECK_POINTERS(MXSymbolSetAttr, *sum, "__key__", "value");
  CHECK_POINTERS(MXSymbolGetAttr, *sum, "key", &text, &number);
  CHECK_POINTERS(MXSymbolGetName, *sum, &text, &number);
  CHECK_POINTERS(MXSymbolSaveToJSON, *sum, &text);
  CHECK_POINTERS(MXSymbolCreateFromJSON, text, new_symbol());
  CHECK_POINTERS(MXSymbolListArguments, *sum, &count, &texts);
  CHECK_POINTERS(MXSymbolListAuxiliaryStates, *sum, &count, &texts);
  CHECK_POINTERS(NNSymbolListInputNames, *sum, 0, &count, &texts);
  CHECK_POINTERS(MXSymbolListOutputs, *sum, &count, &texts);
  CHECK_POINTERS(MXSymbolGetNumOutputs, *sum, &count);
  CHECK_POINTERS(MXSymbolGetOutput, *sum, 0, new_symbol());
  CHECK_POINTERS(MXSymbolGetInternals, *sum, new_symbol());
  const std::array<uint32_t, 2> starts = {0, 1};
  const int size = 2;
  const int** shapes = nullptr;
  CHECK_POINTERS(MXSymbolInferShapeEx, *sum, 1, nullptr, starts.data(), &size, &count, &numbers,
                 &shapes, &count, &numbers, &shapes, &count, &numbers, &shapes, &number);

  key = "static_alloc";
  CHECK_POINTERS(MXCreateCachedOpEX, *sum, 1, &key, &value, cached, true);
  CHECK_POINTERS(OpperfCachedOpGetOptimizedSymbol, *cached, new_symbol());
  CHECK_POINTERS(MXCachedOpRegisterOpHook, *cached, nullptr, false);
  static int seen;
  seen = 0;
  const auto hook = [](const char*, const char*, NDArrayHandle array) {
    seen += 1 + MXNDArrayFree(array);
  };
  EXPECT_EQ(MXCachedOpRegisterOpHook(*cached, hook, true), 0);
  NDArrayHandle input = array({1, 2});
  NDArrayHandle* outputs = new_array();
  MXNDArrayCreateNone(outputs);
  number = 1;
  CHECK_POINTERS(MXInvokeCachedOpEx, *cached, 1, &input, &number, &outputs, &numbers);
  EXPECT_EQ(seen, 2);
}

int first_argument(void* /*self*/, const OpperfValue* args, int32_t count, OpperfValue* result) {
  if (count == 0) return OpperfSetLastError("TypeError", "needs one", "line 1") - 1;
  *result = args[0];
  return args[0].tag >= OPPERF_OBJECT ? OpperfObjectRetain(args[0].v.p) : 0;
}

TEST_F(CApi, NullPointersAreErrorsForPackedFunctions) {
  void** function = new_object();
  void** object = new_object();
  void** bytes = new_object();
  void** list = new_object();
  void** module = new_object();
  void** tensor = new_object();
  OpperfValue value{OPPERF_INT};
  OpperfBytes view{};
  int64_t size = 0;
  void* self = nullptr;
  CHECK_POINTERS(OpperfFunctionCreate, first_argument, nullptr, nullptr, function);
  CHECK_POINTERS(OpperfFunctionCall, *function, &value, 1, &value);
  CHECK_POINTERS(OpperfFunctionGetGlobal, "WrapAsyncCall", new_object());
  CHECK_POINTERS(OpperfFunctionSetGlobal, "test.first", *function, 0);
  EXPECT_EQ(OpperfFunctionSetGlobal("test.first", nullptr, 1), 0);
  CHECK_POINTERS(OpperfFunctionListGlobalNames, &count, &texts);
  CHECK_POINTERS(OpperfGetCurrentStream, 2, 0, &self);
  CHECK_POINTERS(OpperfObjectCreate, "mine", nullptr, nullptr, object);
  CHECK_POINTERS(OpperfObjectGet, *object, "mine", &self);
  CHECK_POINTERS(OpperfObjectGetType, *object, &text);
  CHECK_POINTERS(OpperfBytesCreate, OPPERF_BYTES, "ab", 2, bytes);
  CHECK_POINTERS(OpperfBytesGet, *bytes, &view);
  CHECK_POINTERS(OpperfContainerCreate, OPPERF_LIST, &value, 1, list);
  CHECK_POINTERS(OpperfContainerGetSize, *list, &size);
  CHECK_POINTERS(OpperfContainerGetItem, *list, 0, &value);
  CHECK_POINTERS(OpperfObjectFromNDArray, array({1}), tensor);
  CHECK_POINTERS(OpperfObjectToNDArray, *tensor, new_array());
  CHECK_POINTERS(OpperfModuleLoad, OPPERF_EXAMPLE_MODULE, module);
  CHECK_POINTERS(OpperfModuleGetFunction, *module, "main", new_object());

  EXPECT_TRUE(refused(OpperfFunctionCall(*function, nullptr, 0, &value), "needs one"));
  EXPECT_STREQ(OpperfGetLastErrorKind(), "TypeError");
  EXPECT_STREQ(OpperfGetLastErrorTraceback(), "line 1");
  value = {OPPERF_MAP, 0, {.p = *list}};
  EXPECT_TRUE(refused(OpperfFunctionCall(*function, &value, 1, &value), "its object is a list"));
  EXPECT_TRUE(refused(OpperfObjectGet(*object, "yours", &self), "one of type mine"));
}

TEST_F(CApi, AFinalizerRunsOnceWhenTheLastHolderIsGone) {
  int finalized = 0;
  const OpperfFinalizer finalizer = [](void* self) { ++*static_cast<int*>(self); };
  OpperfValue object{OPPERF_OBJECT};
  OpperfValue returned{};
  OpperfObjectHandle function = nullptr;
  ASSERT_EQ(OpperfObjectCreate("mine", &finalized, finalizer, &object.v.p), 0);
  ASSERT_EQ(OpperfFunctionCreate(first_argument, &finalized, finalizer, &function), 0);
  ASSERT_EQ(OpperfFunctionCall(function, &object, 1, &returned), 0);
  OpperfObjectRelease(object.v.p);
  EXPECT_EQ(finalized, 0);
  OpperfObjectRelease(returned.v.p);
  EXPECT_EQ(finalized, 1);
  OpperfObjectRelease(function);
  EXPECT_EQ(finalized, 2);
}

TEST_F(CApi, WrongCodesCountsAndHandlesAreErrors) {
  NDArrayHandle x = array({1, 2});
  NDArrayHandle* outputs = nullptr;
  const std::array<int64_t, 2> huge = {int64_t{1} << 40, int64_t{1} << 40};
  const int64_t negative = -2;
  std::array<float, 3> data{};
  EXPECT_TRUE(refused(MXNDArrayCreateEx64(huge.data(), 2, 1, 0, 0, 0, new_array()), "2^54"));
  EXPECT_TRUE(refused(MXNDArrayCreateEx64(&negative, 1, 1, 0, 0, 0, new_array()), "negative"));
  EXPECT_TRUE(refused(MXNDArrayCreateEx64(huge.data(), -1, 1, 0, 0, 0, new_array()), "is -1"));
  EXPECT_TRUE(
      refused(MXNDArrayCreateEx64(huge.data(), 1, 4, 0, 0, 0, new_array()), "device type 4"));
  EXPECT_TRUE(
      refused(MXNDArrayCreateEx64(huge.data(), 1, 1, 0, 0, 9, new_array()), "dtype code 9"));
  EXPECT_TRUE(refused(MXNDArraySyncCopyToCPU(x, data.data(), 3),
                      "MXNDArraySyncCopyToCPU: an array of shape 2"));
  EXPECT_TRUE(refused(MXNDArrayWaitToRead(op("relu")), "another kind"));
  EXPECT_TRUE(refused(MXSymbolFree(x), "another kind"));
  EXPECT_TRUE(refused(MXImperativeInvoke(x, 1, &x, &number, &outputs, 0, nullptr, nullptr),
                      "another kind"));
  EXPECT_TRUE(refused(MXAutogradBackwardEx(1, &x, nullptr, 0, nullptr, 0, 1, 1, nullptr, nullptr),
                      "create_graph"));
  EXPECT_STREQ(OpperfGetLastErrorKind(), "Unsupported");
}

TEST_F(CApi, ZeroIsUnknownUnlessShapesAreNumpys) {
  const std::array<int64_t, 2> wide = {0, int64_t{1} << 33};
  const int64_t* sizes = nullptr;
  void** unknown = new_array();
  ASSERT_EQ(MXNDArrayCreateEx64(wide.data(), 1, 1, 0, 0, 0, unknown), 0);
  NDArrayHandle* outputs = nullptr;
  EXPECT_TRUE(
      refused(MXImperativeInvoke(op("relu"), 1, unknown, &number, &outputs, 0, nullptr, nullptr),
              "MXSetIsNumpyShape"));
  NDArrayHandle x = array({1, 2});
  number = 1;
  ASSERT_EQ(MXImperativeInvoke(op("relu"), 1, &x, &number, &unknown, 0, nullptr, nullptr), 0);
  ASSERT_EQ(MXNDArrayGetShapeEx64(*unknown, &number, &sizes), 0);
  EXPECT_EQ(sizes[0], 2);

  void** empty = new_array();
  MXSetIsNumpyShape(1, nullptr);
  EXPECT_EQ(MXNDArrayCreateEx64(wide.data(), 2, 1, 0, 0, 0, empty), 0);
  MXSetIsNumpyShape(0, nullptr);
  EXPECT_EQ(MXNDArraySyncCopyToCPU(*empty, nullptr, 0), 0);
  EXPECT_TRUE(refused(MXNDArrayGetShapeEx(*empty, &number, &numbers), "use MXNDArrayGetShapeEx64"));
  ASSERT_EQ(MXNDArrayGetShapeEx64(*empty, &number, &sizes), 0);
  EXPECT_EQ(sizes[1], wide[1]);
}

TEST_F(CApi, ADLPackTensorIsTakenOverOnlyIfItIsAccepted) {
  std::array<float, 4> data = {1, 2, 3, 4};
  int64_t size = 2;
  int64_t stride = 2;
  int deleted = 0;
  DLManagedTensor tensor{{data.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, &stride, 4},
                         &deleted,
                         [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  NDArrayHandle x = nullptr;
  EXPECT_TRUE(refused(MXNDArrayFromDLPack(&tensor, &x), "strides (2)"));
  stride = 1;
  ASSERT_EQ(MXNDArrayFromDLPack(&tensor, &x), 0);
  NDArrayHandle* outputs = &x;
  number = 1;
  EXPECT_EQ(MXImperativeInvoke(op("negative"), 1, &x, &number, &outputs, 0, nullptr, nullptr), 0);
  EXPECT_EQ(data, (std::array<float, 4>{1, -2, -3, 4}));
  EXPECT_EQ(deleted, 0);
  MXNDArrayFree(x);
  EXPECT_EQ(deleted, 1);
}

TEST_F(CApi, ListsGradientsUnderMxnetsNamesToo) {
  uint32_t count = 0;
  const char** names = nullptr;
  ASSERT_EQ(MXListAllOpNames(&count, &names), 0);
  for (const std::string op : {"Concat", "Pad", "SliceChannel", "SwapAxis", "ctc_loss"})
    EXPECT_EQ(std::count(names, names + count, "_backward_" + op), 1) << op;
}

}  // namespace
