// Plans the call that a case request stands for.
#pragma once

#include "bench/problem/case.h"

namespace opperf::bench {

/// Whether `key` names an input: `data`, or `args` or `args2` for a variadic one.
bool names_input(const OpDef& op, std::string_view key);

/// Throws `Unsupported` if the operator lacks the dtype, and `Error` for anything else.
Plan plan_in(DType dtype, const CaseRequest& request);

/// The dtypes to try for a request that names none, best first.
std::vector<DType> dtypes_to_try(const OpDef& op);

/// The inputs as an id spells them: all shapes, and the dtypes that `plan_in` would not choose.
/// Of very many inputs, only those that do not follow from the ones before.
std::vector<GivenInput> identifying_inputs(const Plan& plan, DType dtype,
                                           const CaseRequest& request);

std::optional<Sparsity> sparsity_of(const Plan& plan, const CaseRequest& request, size_t input);
/// That of its real values, or nothing.
std::string file_of(const Plan& plan, const CaseRequest& request, size_t input);
Tuple strides_of(const Plan& plan, const CaseRequest& request, size_t input);

}  // namespace opperf::bench
