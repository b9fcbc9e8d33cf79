/* The C interface of libopperf.so. docs/c-api.md introduces it.
 *
 * Functions named MX* and NN* have the signatures and codes of MXNet 1.9.1. Those named Opperf* are
 * additions. These rules hold for all of them:
 *
 * - A function returns 0, or -1 with the reason in MXGetLastError. Nothing is thrown, and nothing
 *   aborts.
 * - A null pointer is an error, unless it is the list for a count of 0 or is said to be allowed.
 *   Freeing a null handle does nothing.
 * - A handle that a function gives out belongs to the caller, who frees it once.
 * - Strings and lists that a function gives out belong to the library. They last until this thread
 *   calls the same function, or another form of it, again.
 * - Any thread may call. Recording, training and the last error belong to the calling thread. */
#ifndef OPPERF_C_API_H_
#define OPPERF_C_API_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define OPPERF_DEFAULT(value) = value
extern "C" {
#else
#include <stdbool.h>
#define OPPERF_DEFAULT(value)
#endif

/* NOLINTBEGIN(modernize-use-using): this is C */

typedef uint32_t mx_uint;
typedef void* NDArrayHandle;
typedef void* SymbolHandle;
typedef void* CachedOpHandle;
typedef void* OpHandle;              /* never freed */
typedef void* AtomicSymbolCreator;   /* the same as an OpHandle */
typedef void* DLManagedTensorHandle; /* a DLManagedTensor* */

/* Devices:  1 cpu, 2 gpu; 3 (pinned) and 5 (shared) are taken as the cpu.
 * Dtypes:   0 float32, 1 float64, 2 float16, 3 uint8, 4 int32, 5 int8, 6 int64, 7 bool,
 *           12 bfloat16, 13 float8_e4m3fn, 14 float8_e5m2.
 * Storage:  0 dense, 1 row_sparse, 2 csr. */

/* ---- Errors and settings ------------------------------------------------------------------- */

/* The message of this thread's last failed call, or "". */
const char* MXGetLastError(void);
const char* NNGetLastError(void);
/* Its kind: "Error", "Unsupported", "OutOfMemory", or what a callback gave, such as "ValueError".
 */
const char* OpperfGetLastErrorKind(void);
/* The traceback that a callback gave, or "". */
const char* OpperfGetLastErrorTraceback(void);
/* For a callback that is about to return -1. `kind` and `traceback` may be null. */
int OpperfSetLastError(const char* kind, const char* message, const char* traceback);

/* 10901, the MXNet version whose interface this is. */
int MXGetVersion(int* out);
/* 0 if there is no GPU, no driver or no CUDA module. */
int MXGetGPUCount(int* out);
int MXRandomSeed(int seed);
/* Waits for all work, and drops its errors. The process then exits without waiting for any more. */
int MXNotifyShutdown(void);
/* Returns the device's free blocks to the system. */
int MXStorageEmptyCache(int dev_type, int dev_id);
/* The bytes that arrays, graphs and kernels hold now, and the most that they have held. */
int OpperfGetMemoryUse(int dev_type, int dev_id, int64_t* live_bytes, int64_t* peak_bytes);

/* How shapes are read: 0 legacy, 1 NumPy's on this thread, 2 NumPy's on all threads. In legacy
 * shapes a size of 0 and a shape without axes mean "unknown". In NumPy's they are what they say,
 * and -1 is unknown. `prev` may be null. */
int MXSetIsNumpyShape(int is_np_shape, int* prev);
int MXIsNumpyShape(int* curr);

/* ---- Operators ----------------------------------------------------------------------------- */

/* Every name: aliases, gradients, contributed and internal operators too. */
int MXListAllOpNames(uint32_t* out_size, const char*** out_array);
int NNGetOpHandle(const char* op_name, OpHandle* op_out);
/* Each operator once. */
int MXSymbolListAtomicSymbolCreators(uint32_t* out_size, AtomicSymbolCreator** out_array);
int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator creator, const char** name);
/* The arguments are the inputs, of type "NDArray-or-Symbol" or "NDArray-or-Symbol[]", and then the
 * parameters, with types such as "int, optional, default=1". `key_var_num_args` is the parameter
 * that counts the inputs, or "". `return_type` may be null. */
int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char** name,
                                const char** description, uint32_t* num_args,
                                const char*** arg_names, const char*** arg_type_infos,
                                const char*** arg_descriptions, const char** key_var_num_args,
                                const char** return_type OPPERF_DEFAULT(NULL));

/* Runs an operator, and records the call if this thread is recording. Values are in Python's
 * spellings:
 * "(3, 3)", "[3,3]", "True", "None".
 *
 * If `*outputs` is null, it is set to a list of new handles and `*num_outputs` to their number.
 * Otherwise the results go into those `*num_outputs` arrays, which may be inputs too.
 *
 * Wrong parameters, shapes and dtypes fail here. An error inside a kernel, such as an index out of
 * range, stays with the outputs, and fails the next wait or copy on them or on what they lead to.
 */
int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                         int* num_outputs, NDArrayHandle** outputs, int num_params,
                         const char** param_keys, const char** param_vals, const int** out_stypes);
int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                       int* num_outputs, NDArrayHandle** outputs, int num_params,
                       const char** param_keys, const char** param_vals);

/* ---- Arrays -------------------------------------------------------------------------------- */

/* An array whose values are undefined. `delay_alloc` is a hint, and memory is always taken at once.
 * An array of unknown shape can only be given as an output, and then takes the result's. */
int MXNDArrayCreateEx(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                      int delay_alloc, int dtype, NDArrayHandle* out);
int MXNDArrayCreateEx64(const int64_t* shape, int ndim, int dev_type, int dev_id, int delay_alloc,
                        int dtype, NDArrayHandle* out);
/* In float32. */
int MXNDArrayCreate(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id, int delay_alloc,
                    NDArrayHandle* out);
/* Of unknown shape and dtype. */
int MXNDArrayCreateNone(NDArrayHandle* out);
/* The memory lasts until the work that uses it has run. */
int MXNDArrayFree(NDArrayHandle handle);
/* Another handle to the same array. */
int MXShallowCopyNDArray(NDArrayHandle src, NDArrayHandle* out);
/* The same memory, through a handle that refuses to write. */
int OpperfNDArrayReadOnly(NDArrayHandle handle, NDArrayHandle* out);
int OpperfNDArrayIsWritable(NDArrayHandle handle, int* out);

/* `size` counts elements, and must be the array's. These wait for their turn and for the copy. */
int MXNDArraySyncCopyFromCPU(NDArrayHandle handle, const void* data, size_t size);
int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size);
/* Queues a copy between arrays of one shape and dtype on any devices. It is not recorded. */
int OpperfNDArrayCopy(NDArrayHandle from, NDArrayHandle to);

/* Fails if a size does not fit an int. */
int MXNDArrayGetShapeEx(NDArrayHandle handle, int* out_dim, const int** out_pdata);
int MXNDArrayGetShapeEx64(NDArrayHandle handle, int* out_dim, const int64_t** out_pdata);
/* For an array from MXNDArrayCreateNone, the dtype and storage are -1 and the device is 0. */
int MXNDArrayGetDType(NDArrayHandle handle, int* out_dtype);
int MXNDArrayGetContext(NDArrayHandle handle, int* out_dev_type, int* out_dev_id);
int MXNDArrayGetStorageType(NDArrayHandle handle, int* out_storage_type);
/* The address of the elements. Wait before touching them. */
int MXNDArrayGetData(NDArrayHandle handle, void** out_pdata);

/* These wait for earlier writes, for earlier reads too, and for all work. Each fails with the error
 * that the work left; MXNDArrayWaitAll with the first that no other wait has reported. */
int MXNDArrayWaitToRead(NDArrayHandle handle);
int MXNDArrayWaitToWrite(NDArrayHandle handle);
int MXNDArrayWaitAll(void);

/* Waits for the array, and shares its memory until the tensor's deleter is called. What others do
 * to shared memory is not ordered with the library's later work. */
int MXNDArrayToDLPack(NDArrayHandle handle, DLManagedTensorHandle* out_dlpack);
/* Takes over a compact, row-major tensor, and calls its deleter after the last use, on any thread.
 * After a failure the tensor is still the caller's. With `transient_handle`, the struct itself need
 * not outlive this call. */
int MXNDArrayFromDLPackEx(DLManagedTensorHandle dlpack, bool transient_handle,
                          NDArrayHandle* out_handle);
int MXNDArrayFromDLPack(DLManagedTensorHandle dlpack, NDArrayHandle* out_handle);
int MXNDArrayCallDLPackDeleter(DLManagedTensorHandle dlpack);
/* The same for a DLManagedTensorVersioned of DLPack 1, which can say that it is read-only. */
int OpperfNDArrayToDLPackVersioned(NDArrayHandle handle, void** out_dlpack);
int OpperfNDArrayFromDLPackVersioned(void* dlpack, NDArrayHandle* out_handle);
/* For PyCapsule_New: calls the deleter of a tensor of either kind that no consumer took. A
 * destructor written in Python would lose an exception that is on its way up. */
void OpperfDLPackCapsuleDestructor(void* capsule);

/* ---- Sparse arrays ------------------------------------------------------------------------- */

/* A sparse array has data and int64 "aux" arrays: indptr (0) and indices (1) for csr, indices (0)
 * for row_sparse. The copies above read and write all its elements, as if it were dense, and
 * convert between storage types. It has no address and no DLPack form. */

/* An array of zeros, without entries. A size of 0 is a size, however shapes are read. `aux_ndims`
 * and `aux_shape` are hints, and may be null. */
int MXNDArrayCreateSparseEx(int storage_type, const uint32_t* shape, uint32_t ndim, int dev_type,
                            int dev_id, int delay_alloc, int dtype, uint32_t num_aux, int* aux_type,
                            uint32_t* aux_ndims, const uint32_t* aux_shape, NDArrayHandle* out);
int MXNDArrayCreateSparseEx64(int storage_type, const int64_t* shape, int ndim, int dev_type,
                              int dev_id, int delay_alloc, int dtype, uint32_t num_aux,
                              int* aux_type, int* aux_ndims, const int64_t* aux_shape,
                              NDArrayHandle* out);
int MXNDArrayGetAuxType(NDArrayHandle handle, uint32_t i, int* out_type);
/* These wait, and give out dense copies. */
int MXNDArrayGetAuxNDArray(NDArrayHandle handle, uint32_t i, NDArrayHandle* out);
int MXNDArrayGetDataNDArray(NDArrayHandle handle, NDArrayHandle* out);
/* Waits, and replaces aux array `i`, or for -1 the data, by a copy of a dense array. While the
 * parts are malformed, whatever reads the array's elements fails. */
int MXNDArraySyncCopyFromNDArray(NDArrayHandle handle_dst, NDArrayHandle handle_src, int i);
/* Fails if the sizes of the parts disagree or, with `full_check`, if indices are out of range, out
 * of order or repeated. */
int MXNDArraySyncCheckFormat(NDArrayHandle handle, bool full_check);

/* ---- Autograd ------------------------------------------------------------------------------ */

/* `prev` may be null. */
int MXAutogradSetIsRecording(int is_recording, int* prev);
int MXAutogradSetIsTraining(int is_training, int* prev);
int MXAutogradIsRecording(bool* curr);
int MXAutogradIsTraining(bool* curr);
/* Makes arrays variables, whose gradients go to `grad_handles`. A request is 0 (no gradient), 1 or
 * 2 (write) or 3 (add). */
int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle* var_handles, uint32_t* reqs_array,
                            NDArrayHandle* grad_handles);
/* Sends gradients back from recorded outputs. `ograd_handles`, or any of its members, may be null
 * for all ones. With `num_variables` above 0, the gradients of those variables come back as new
 * handles and no marked array is written; otherwise `grad_handles` and `grad_stypes` may be null.
 *
 * `create_graph` must be 0: there are no gradients of gradients. Each gradient runs in the mode
 * that its forward call ran in, whatever `is_train` says. */
int MXAutogradBackwardEx(uint32_t num_output, NDArrayHandle* output_handles,
                         NDArrayHandle* ograd_handles, uint32_t num_variables,
                         NDArrayHandle* var_handles, int retain_graph, int create_graph,
                         int is_train, NDArrayHandle** grad_handles, int** grad_stypes);
int MXAutogradBackward(uint32_t num_output, NDArrayHandle* output_handles,
                       NDArrayHandle* ograd_handles, int retain_graph);
/* A new handle to a variable's gradient, or null for any other array. */
int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle* out);
/* The same memory, without its recorded history. */
int MXNDArrayDetach(NDArrayHandle handle, NDArrayHandle* out);

/* ---- Symbols ------------------------------------------------------------------------------- */

int MXSymbolCreateVariable(const char* name, SymbolHandle* out);
/* An operator with its parameters, for MXSymbolCompose to give inputs. */
int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator creator, uint32_t num_param, const char** keys,
                               const char** vals, SymbolHandle* out);
/* Gives an atomic symbol its name and inputs, or replaces the variables of any other. `keys` is
 * null for arguments by position. Inputs that are left out become variables named <name>_<input>.
 */
int MXSymbolCompose(SymbolHandle sym, const char* name, uint32_t num_args, const char** keys,
                    SymbolHandle* args);
int MXSymbolCreateGroup(uint32_t num_symbols, SymbolHandle* symbols, SymbolHandle* out);
int MXSymbolCopy(SymbolHandle symbol, SymbolHandle* out);
int MXSymbolFree(SymbolHandle symbol);

/* MXNet's symbol files, with attributes under "attrs", "attr" or "param". */
int MXSymbolCreateFromJSON(const char* json, SymbolHandle* out);
int MXSymbolCreateFromFile(const char* fname, SymbolHandle* out);
int MXSymbolSaveToJSON(SymbolHandle symbol, const char** out_json);
int MXSymbolSaveToFile(SymbolHandle symbol, const char* fname);

/* `*success` is 0, and `*out` null, for a group or a missing attribute. */
int MXSymbolGetName(SymbolHandle symbol, const char** out, int* success);
int MXSymbolGetAttr(SymbolHandle symbol, const char* key, const char** out, int* success);
/* An operator's node takes only keys such as __key__. A variable's __shape__ and __dtype__ serve
 * inference. No other thread may be using a symbol that holds the node. */
int MXSymbolSetAttr(SymbolHandle symbol, const char* key, const char* value);

/* The inputs that no operator updates, and those that one does. */
int MXSymbolListArguments(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array);
int MXSymbolListAuxiliaryStates(SymbolHandle symbol, uint32_t* out_size,
                                const char*** out_str_array);
/* Option 0 lists all inputs, in the order that a CachedOp takes them; 1 and 2 are the two above. */
int NNSymbolListInputNames(SymbolHandle symbol, int option, uint32_t* out_size,
                           const char*** out_str_array);
int MXSymbolListOutputs(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array);
int MXSymbolGetNumOutputs(SymbolHandle symbol, uint32_t* output_count);
int MXSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle* out);
/* A group of every variable and every node's outputs. */
int MXSymbolGetInternals(SymbolHandle symbol, SymbolHandle* out);

/* Infers the shapes of the arguments, outputs and auxiliary states. Shape i of those given is
 * arg_shape_data[arg_ind_ptr[i]] up to arg_ind_ptr[i + 1], and belongs to the input named keys[i]
 * or, if `keys` is null, to argument i. `*complete` is 0 if any stays unknown. Such a shape has 0
 * axes, or -1 under NumPy's shapes. The Partial forms are the same. */
int MXSymbolInferShapeEx(SymbolHandle sym, uint32_t num_args, const char** keys,
                         const uint32_t* arg_ind_ptr, const int* arg_shape_data,
                         uint32_t* in_shape_size, const int** in_shape_ndim,
                         const int*** in_shape_data, uint32_t* out_shape_size,
                         const int** out_shape_ndim, const int*** out_shape_data,
                         uint32_t* aux_shape_size, const int** aux_shape_ndim,
                         const int*** aux_shape_data, int* complete);
int MXSymbolInferShapePartialEx(SymbolHandle sym, uint32_t num_args, const char** keys,
                                const uint32_t* arg_ind_ptr, const int* arg_shape_data,
                                uint32_t* in_shape_size, const int** in_shape_ndim,
                                const int*** in_shape_data, uint32_t* out_shape_size,
                                const int** out_shape_ndim, const int*** out_shape_data,
                                uint32_t* aux_shape_size, const int** aux_shape_ndim,
                                const int*** aux_shape_data, int* complete);
int MXSymbolInferShapeEx64(SymbolHandle sym, uint32_t num_args, const char** keys,
                           const int64_t* arg_ind_ptr, const int64_t* arg_shape_data,
                           size_t* in_shape_size, const int** in_shape_ndim,
                           const int64_t*** in_shape_data, size_t* out_shape_size,
                           const int** out_shape_ndim, const int64_t*** out_shape_data,
                           size_t* aux_shape_size, const int** aux_shape_ndim,
                           const int64_t*** aux_shape_data, int* complete);
int MXSymbolInferShapePartialEx64(SymbolHandle sym, uint32_t num_args, const char** keys,
                                  const int64_t* arg_ind_ptr, const int64_t* arg_shape_data,
                                  size_t* in_shape_size, const int** in_shape_ndim,
                                  const int64_t*** in_shape_data, size_t* out_shape_size,
                                  const int** out_shape_ndim, const int64_t*** out_shape_data,
                                  size_t* aux_shape_size, const int** aux_shape_ndim,
                                  const int64_t*** aux_shape_data, int* complete);

/* ---- CachedOp ------------------------------------------------------------------------------ */

/* A graph that is optimised once, planned once for each set of input types, and replayed.
 * docs/graphs.md has the flags. It reads shapes as this thread does now. Every CachedOp may serve
 * many threads at once, whatever `thread_safe` says. */
int MXCreateCachedOpEX(SymbolHandle handle, int num_flags, const char** keys, const char** vals,
                       CachedOpHandle* out, bool thread_safe OPPERF_DEFAULT(false));
int MXCreateCachedOpEx(SymbolHandle handle, int num_flags, const char** keys, const char** vals,
                       CachedOpHandle* out);
int MXCreateCachedOp(SymbolHandle handle, CachedOpHandle* out);
int MXFreeCachedOp(CachedOpHandle handle);
/* Outputs, recording and errors are as for MXImperativeInvokeEx. */
int MXInvokeCachedOpEx(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs,
                       int* num_outputs, NDArrayHandle** outputs, const int** out_stypes);
int MXInvokeCachedOp(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                     NDArrayHandle** outputs);
/* The graph that is run. */
int OpperfCachedOpGetOptimizedSymbol(CachedOpHandle handle, SymbolHandle* out);

/* Gets "<node>_<output>", the operator's name, and a handle that it must free. */
typedef void (*CachedOpMonitorCallback)(const char* name, const char* op_name, NDArrayHandle array);
/* Calls `callback` on the invoking thread for each output of each node, and with `monitor_all` for
 * each input before. The graph then runs as it was written. A null callback removes the hook. */
int MXCachedOpRegisterOpHook(CachedOpHandle handle, CachedOpMonitorCallback callback,
                             bool monitor_all);

/* ---- Packed functions ---------------------------------------------------------------------- */

/* The numbers are those of TVM's FFI. A value from OPPERF_OBJECT on holds an OpperfObjectHandle. */
enum OpperfTag {
  OPPERF_NONE = 0,
  OPPERF_INT = 1,         /* v.i */
  OPPERF_BOOL = 2,        /* v.i */
  OPPERF_FLOAT = 3,       /* v.f */
  OPPERF_HANDLE = 4,      /* v.p, which means nothing to the library */
  OPPERF_DTYPE = 5,       /* v.dtype, in DLPack's codes */
  OPPERF_DEVICE = 6,      /* v.device */
  OPPERF_TENSOR_VIEW = 7, /* v.p, a DLTensor* that is valid during the call */
  OPPERF_STRING_VIEW = 8, /* v.s, ending in a zero byte */
  OPPERF_BYTES_VIEW = 9,  /* v.p, an OpperfBytes* */
  OPPERF_OBJECT = 64,
  OPPERF_STRING = 65,
  OPPERF_BYTES = 66,
  OPPERF_FUNCTION = 68,
  OPPERF_ARRAY = 70,
  OPPERF_LIST = 71,
  OPPERF_MAP = 72,
  OPPERF_MODULE = 73
};

/* Immutable, and counted: it starts with one reference, which the receiver holds. */
typedef void* OpperfObjectHandle;

typedef struct {
  const char* data;
  size_t size;
} OpperfBytes;

typedef struct {
  int32_t tag;
  uint32_t zero;
  union {
    int64_t i;
    double f;
    void* p;
    const char* s;
    struct {
      uint8_t code;
      uint8_t bits;
      uint16_t lanes;
    } dtype;
    struct {
      int32_t type;
      int32_t id;
    } device;
  } v;
} OpperfValue;

/* The arguments are borrowed: a function that keeps an object, or returns it, retains it first.
 * `*result` starts as None, and its reference passes to the caller; a view of a string or bytes is
 * copied at once. It returns 0, or -1 after OpperfSetLastError or another call's failure. */
typedef int (*OpperfCallback)(void* self, const OpperfValue* args, int32_t count,
                              OpperfValue* result);
/* Runs once, on the thread that drops the last reference. */
typedef void (*OpperfFinalizer)(void* self);

/* What `self` points to for a function `opperf_<name>` of a module, which so needs to link nothing.
 * Such a function gets arrays as tensor views, and strings and bytes as views. Later versions may
 * add members, which `size` tells of. */
typedef struct {
  uint32_t size;
  int32_t threads;
  void* stream; /* the cudaStream_t, if the arrays are on a GPU */
  void (*set_error)(const char* message);
} OpperfCallContext;

int OpperfObjectRetain(OpperfObjectHandle object);
int OpperfObjectRelease(OpperfObjectHandle object);

/* `finalizer` and `self` may be null. After a failure the finalizer does not run. */
int OpperfFunctionCreate(OpperfCallback callback, void* self, OpperfFinalizer finalizer,
                         OpperfObjectHandle* out);
/* `*result` is never a view. If it is an object, the caller releases it. */
int OpperfFunctionCall(OpperfObjectHandle function, const OpperfValue* args, int32_t count,
                       OpperfValue* result);
/* `*out` is null if there is none. docs/packed-functions.md lists the library's own. */
int OpperfFunctionGetGlobal(const char* name, OpperfObjectHandle* out);
/* A null function removes the name, and needs `replace`. */
int OpperfFunctionSetGlobal(const char* name, OpperfObjectHandle function, int replace);
int OpperfFunctionListGlobalNames(uint32_t* out_size, const char*** out_array);
/* The stream that a wrapped function on this thread should use on that GPU, or null. */
int OpperfGetCurrentStream(int dev_type, int dev_id, void** out);

/* An opaque object. `type` says what `self` is, and OpperfObjectGet fails for any other. */
int OpperfObjectCreate(const char* type, void* self, OpperfFinalizer finalizer,
                       OpperfObjectHandle* out);
int OpperfObjectGet(OpperfObjectHandle object, const char* type, void** self);
int OpperfObjectGetType(OpperfObjectHandle object, const char** type);

/* `tag` is OPPERF_STRING or OPPERF_BYTES. The bytes that come back last as long as the object. */
int OpperfBytesCreate(int32_t tag, const char* data, size_t size, OpperfObjectHandle* out);
int OpperfBytesGet(OpperfObjectHandle object, OpperfBytes* out);

/* A list, or with OPPERF_MAP a map from keys and values in turn. */
int OpperfContainerCreate(int32_t tag, const OpperfValue* items, int64_t count,
                          OpperfObjectHandle* out);
/* A map counts its keys and values in turn, too. The caller releases an item that is an object. */
int OpperfContainerGetSize(OpperfObjectHandle container, int64_t* out);
int OpperfContainerGetItem(OpperfObjectHandle container, int64_t index, OpperfValue* out);

/* Between handles and objects for the same array, or the same symbol. */
int OpperfObjectFromNDArray(NDArrayHandle array, OpperfObjectHandle* out);
int OpperfObjectToNDArray(OpperfObjectHandle object, NDArrayHandle* out);
int OpperfObjectFromSymbol(SymbolHandle symbol, OpperfObjectHandle* out);
int OpperfObjectToSymbol(OpperfObjectHandle object, SymbolHandle* out);

/* A shared library that exports opperf_<name> functions, or one that TVM compiled. */
int OpperfModuleLoad(const char* path, OpperfObjectHandle* out);
/* `*out` is null if there is none. The entry function is "main". A function keeps its module
 * loaded. */
int OpperfModuleGetFunction(OpperfObjectHandle module, const char* name, OpperfObjectHandle* out);

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif
#undef OPPERF_DEFAULT

#endif /* OPPERF_C_API_H_ */
