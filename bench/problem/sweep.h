// Expands `--set KEY=VALUE` options into the combinations that they stand for.
#pragma once

#include <string>
#include <vector>

#include "runtime/params.h"

namespace opperf::bench {

/// A key given several times is swept, and sweeps are crossed. A value may be a range: `1..4`,
/// `64..256:+64` or `256..4096:x2`. A key that is one capital letter is a size, which stands for
/// its value in shapes and parameters (`lhs=NxN`).
std::vector<ParamStrings> expand_sweeps(const std::vector<std::string>& assignments);

}  // namespace opperf::bench
