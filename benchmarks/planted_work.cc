// With these lines, the command line has a kernel that does more work on request:
// OPPERF_PLANT=tanh:10 makes each thread of tanh's forward pass go over a tenth of its rows twice.
// OPPERF_PLANT=tanh:10:10 saves that work up for every tenth call.
// The operator must map each row of one input to a row of one output.
#include <cmath>
#include <cstdlib>

#include "ops/common/parallel.h"
#include "runtime/parse.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

Tensor rows_of(Tensor tensor, int64_t begin, int64_t count) {
  tensor.data = tensor.as<char>() + begin * (tensor.bytes() / tensor.shape[0]);
  tensor.shape[0] = count;
  return tensor;
}

Kernel repeating(const Kernel& kernel, double share, int64_t period) {
  return [=](Call& call) {
    if (call.is_reference) return kernel(call);
    static int64_t calls = 0;
    const double extra = ++calls % period == 0 ? share * static_cast<double>(period) : 0;
    parallel_for(call.in[0].shape[0], 1, [&](int64_t begin, int64_t end) {
      const auto run = [&](int64_t rows) {
        const Tensor in = rows_of(call.in[0], begin, rows);
        const Tensor out = rows_of(call.out[0], begin, rows);
        Call part(call.params(), Pool::of(Device::cpu()));
        part.in = {&in, 1};
        part.out = {&out, 1};
        kernel(part);
        if (begin == 0) call.impl = part.impl;
      };
      run(end - begin);
      const int64_t rows = end - begin;
      for (int64_t left = std::lround(extra * static_cast<double>(rows)); left > 0; left -= rows)
        run(std::min(left, rows));
    });
  };
}

}  // namespace

OPPERF_DERIVED_OPERATORS(registry) {
  const char* plant = std::getenv("OPPERF_PLANT");
  if (plant == nullptr) return;
  const std::vector<std::string_view> parts = split(plant, ':');
  const int64_t period = parts.size() == 3 ? parse_integer(parts[2]) : 1;
  if (parts.size() < 2 || parts.size() > 3 || period < 1)
    fail("OPPERF_PLANT is not of the form OPERATOR:PERCENT[:PERIOD]");
  OpDef& op = registry.amend(parts[0]);
  op.kernel = repeating(op.kernel, parse_real(parts[1]) / 100, period);
}

}  // namespace opperf
