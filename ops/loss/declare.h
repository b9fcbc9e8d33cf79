// What the declarations of the losses over classes share.
#pragma once

#include "ops/common/simd.h"
#include "ops/common/widen.h"
#include "runtime/operator.h"

namespace opperf {

/// For a kernel that is one template: its instance for double is the plain one.
template <void (*kPlain)(Call&), void (*kTuned)(Call&)>
Kernel paired_kernel() {
  return cpu_kernel({kPlain, [](Call& call) {
                       call.impl = simd::active_name();
                       kTuned(call);
                       return true;
                     }});
}

/// Class numbers or lengths. Generated ones are float32, since the 16-bit dtypes would round them.
inline InputSpec whole_number_input(const char* name, const char* help,
                                    std::function<Domain(const Plan&)> domain,
                                    ParamTest present = {}) {
  return {.name = name,
          .help = help,
          .domain_for = std::move(domain),
          .present = std::move(present),
          .dtype = DType::float32,
          .differentiable = false};
}

}  // namespace opperf
