// The reductions that combine elements with one operation: sums, products and extremes.
#pragma once

#include "ops/reduction/axes.h"

namespace opperf {

struct FoldParams : ReducedAxes {
  static void describe(Fields<FoldParams>& f) {
    f.add("axis", &FoldParams::axis, kAxisHelp).timed({"0", "-1", "None"});
    f.add("keepdims", &FoldParams::keepdims, kKeepdimsHelp);
    f.add("exclude", &FoldParams::exclude, "Reduces the axes that are not named.");
  }
};

enum class Fold : uint8_t { sum, mean, nansum, prod, nanprod, max, min };

constexpr bool multiplies(Fold fold) { return fold == Fold::prod || fold == Fold::nanprod; }
constexpr bool selects(Fold fold) { return fold == Fold::max || fold == Fold::min; }
constexpr bool skips_nan(Fold fold) { return fold == Fold::nansum || fold == Fold::nanprod; }

// The versions of the kernel. Integers are read as they are, since a copy in int64 could take eight
// times their memory. The others serve both passes.
void fold_plain(Call& call, Fold fold);
void fold_integers(Call& call, Fold fold);
bool fold_tuned(Call& call, Fold fold);

}  // namespace opperf
