// Running oneDNN primitives on plain tensors. This header is slow to compile, so a family
// includes it from one file.
#pragma once

#include <dnnl.hpp>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/call.h"

namespace opperf::onednn {

using Dims = dnnl::memory::dims;
using Format = dnnl::memory::desc;

const dnnl::engine& engine();
/// Puts the scratchpad in user mode, without which a primitive cannot serve two threads at once.
dnnl::primitive_attr attributes();

/// The dtype is float32, bfloat16 or int8.
Format strided(const Dims& dims, const Dims& strides, DType dtype = DType::float32);
/// Leaves the format to the primitive.
Format preferred(const Dims& dims, DType dtype);

/// Describes a primitive. `arguments` are those of oneDNN 3's constructor between the engine and
/// the hint; oneDNN 2 takes them through a descriptor of the operation.
template <class Primitive, class... Arguments>
typename Primitive::primitive_desc describe(const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), arguments..., attributes()};
#else
  return {typename Primitive::desc(arguments...), attributes(), engine()};
#endif
}

template <class Primitive, class Hint, class... Arguments>
typename Primitive::primitive_desc describe_backward(const Hint& forward,
                                                     const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), arguments..., forward, attributes()};
#else
  return {typename Primitive::desc(arguments...), attributes(), engine(), forward};
#endif
}

/// Whether oneDNN fell back on a reference kernel, which is slower than ours by far.
bool is_reference(const dnnl::primitive_desc& description);

enum class Threads : uint8_t {
  together,  ///< oneDNN shares out each primitive and each reorder
  by_slice,  ///< each thread takes whole slices, whose reordered data then stays in its cache
};

/// Primitives over shared operands, with the reorders to and from the formats that they prefer.
/// Once built, it may run on several threads at once.
class Program {
 public:
  struct Argument {
    int id;       ///< such as DNNL_ARG_SRC
    int operand;  ///< the position among the operands of `run`
    Format format;
    bool written = false;
  };
  struct Operand {
    const void* data;
    /// The bytes from one slice to the next. With 0, an input serves every slice, and a result is
    /// the float32 sum over the slices.
    int64_t step = 0;
  };

  explicit Program(Threads threads) : threads_(threads) {}

  /// No primitive may read what another writes.
  void add(const dnnl::primitive_desc& description, const std::vector<Argument>& arguments);
  /// Runs the primitives on each slice, and sets `impl`. All workspace comes from the call.
  /// `after` gets each slice when it is done, on the thread that did it.
  void run(Call& call, std::initializer_list<Operand> operands, int64_t slices = 1,
           const std::function<void(int64_t slice)>& after = {}) const;

 private:
  class Run;
  struct Step {
    dnnl::primitive primitive;
    Format scratchpad;
    std::vector<std::pair<int, size_t>> slots;  ///< for each argument id
  };
  /// An operand in the format that a primitive wants.
  struct Slot {
    Argument argument;
    Format format;
    Step reorder;  ///< has no primitive if the formats are the same
  };

  size_t slot_for(const Argument& argument, const Format& format);

  Threads threads_;
  std::vector<Slot> slots_;
  std::vector<Step> steps_;
  size_t scratchpad_bytes_ = 0;
  std::string impl_;
};

/// The program that `build` makes, kept for the next call with the same kind, signature and thread
/// count. It is null if oneDNN has no kernel for it, or only a reference kernel.
std::shared_ptr<const Program> cached(std::string_view kind, std::vector<int64_t> signature,
                                      const std::function<void(Program&)>& build,
                                      Threads threads = Threads::together);

}  // namespace opperf::onednn
