// Seeded values for a case's tensors.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "bench/problem/sparsity.h"
#include "runtime/domain.h"
#include "runtime/tensor.h"

namespace opperf::bench {

/// Ordinary inputs stay inside their domains. Whole ones are small integers, whose sums are exact
/// in any order, so that one lost term among millions shows. `verify` adds the hard ones.
/// Those from `signs` on are for problem files, whose inputs have no known domain.
enum class Flavour : uint8_t {
  ordinary,
  whole,
  large,
  infinite,
  nan,
  masked,
  signs,
  negated,
  larger,
  smaller,
  huge,
  redrawn
};

/// Such as "with NaN inputs"; empty for ordinary ones.
std::string_view describe(Flavour flavour);

/// A seed for one tensor, which depends on nothing but the arguments.
uint64_t derive_seed(uint64_t seed, std::string_view name);

/// Whether the dtype tells all the whole numbers of an `integers` domain apart.
bool holds_every_value(DType dtype, const Domain& domain);

/// The least and the greatest value that `fill` commonly gives a tensor of an integer dtype.
std::array<double, 2> whole_range(const Domain& domain, DType dtype);

/// Whole numbers stay inside their domain, whatever the dtype rounds them to.
void fill(const Tensor& tensor, const Domain& asked, uint64_t seed);

/// Keeps a random choice of the elements or rows, in the number nearest to the density but at least
/// one unless that is 0, and clears the others.
void thin_out(const Tensor& tensor, const Sparsity& sparsity, uint64_t seed);
/// Sparse storage would turn them positive.
void clear_negative_zeros(const Tensor& tensor);

/// Multiplies by `scale`, and rounds to whole numbers.
void make_whole(const Tensor& tensor, double scale);

/// Zeros and infinities stay as they are, in both of these.
void mix_signs(const Tensor& tensor, uint64_t seed);
void scale_finite(const Tensor& tensor, double factor);

/// Makes many elements hard. For operators that work element by element, where each tests itself.
void harden_throughout(const Tensor& tensor, Flavour flavour, uint64_t seed);
/// Scales everything up, or makes a few of the first `span` elements infinite or NaN. For operators
/// that add elements up, where more would leave no finite result to check.
void harden_sparingly(const Tensor& tensor, const Domain& domain, Flavour flavour, int64_t span,
                      uint64_t seed);
/// Gives some elements, and some whole lines along the last axis, the low finite value with which
/// models hide scores from a softmax.
void mask_out(const Tensor& tensor, uint64_t seed);

}  // namespace opperf::bench
