// SIMD loops for a window that slides over single float32 planes.
//
// An input plane is staged with its padding, and split into one phase for each remainder of the
// strides. The output is staged with the row pitch of a phase. Each tap is then a constant offset,
// so one flat loop serves every rank, stride, dilation and border. The surplus columns of a staged
// output hold junk after a forward loop, and must hold zeros before a backward one.
#pragma once

#include <optional>
#include <vector>

#include "ops/common/window.h"
#include "runtime/call.h"

namespace opperf {

struct StencilLoops;

class Stencil {
 public:
  /// Nothing for huge planes, or if staging would take much more memory than the planes do.
  static std::optional<Stencil> of(const Window& window);

  /// Room for `count` staged planes. `fill` must have been called on it before its first use.
  class Planes {
   public:
    float* operator[](int64_t plane) const { return data_ + plane * size_ + margin_; }
    void fill(int64_t plane, float value) const;

   private:
    friend class Stencil;
    float* data_ = nullptr;
    int64_t size_ = 0;
    int64_t margin_ = 0;
  };
  Planes inputs(Call& call, int64_t count) const;
  Planes outputs(Call& call, int64_t count) const;

  /// Loading leaves the padding and the surplus columns as they were filled.
  void load_input(const float* plane, float* in) const;
  void load_output(const float* plane, float* out) const;
  /// Elements that no window reaches become 0.
  void store_input(const float* in, float* plane) const;
  void store_output(const float* out, float* plane) const;

  /// out = start + the sum over taps of weight * in. Without `start`, it adds to `out`.
  void correlate(const float* in, const float* weights, std::optional<float> start,
                 float* out) const;
  /// The adjoint of `correlate` for its input. The weights must be finite.
  void spread(const float* out_grad, const float* weights, bool accumulate, float* in_grad) const;
  /// Adds the adjoint of `correlate` for its weights to `sums`.
  void add_weight_gradient(const float* in, const float* out_grad, double* sums) const;
  /// out *= factors, where both are staged outputs.
  void scale(const float* factors, float* out) const;
  /// Skips NaN.
  void maximum(const float* in, float* out) const;
  /// Gives each window's gradient to its first maximum above -inf. `winners` is a staged output.
  void spread_to_maximum(const float* in, const float* out_grad, float* winners,
                         float* in_grad) const;

  /// The loops work on whole blocks of this many floats, or of a divisor of it.
  static constexpr int64_t kBlock = 64;

  struct Tap {
    int64_t index;  ///< in the row-major order of the kernel
    int64_t shift;  ///< within its phase
  };
  /// What the loops need to know.
  struct Geometry {
    Window window;
    int64_t phase_size = 0;                ///< a multiple of kBlock
    int64_t width_phases = 1;              ///< those of one row are `phase_size` apart
    int64_t used_width = 0;                ///< the elements of an input row that are staged
    int64_t out_size = 0;                  ///< up to the last real output
    std::vector<int64_t> in_rows;          ///< where each row is staged, or -1
    std::vector<int64_t> out_rows;         ///< likewise
    std::vector<int64_t> offsets;          ///< of each tap in a staged input
    std::vector<std::vector<Tap>> phases;  ///< the taps that read each phase
  };

 private:
  Geometry geometry_;
  int64_t margin_ = 0;  ///< at least the largest shift
  const StencilLoops* loops_ = nullptr;
};

}  // namespace opperf
