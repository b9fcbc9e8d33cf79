// What the declarations of sparse forms share.
#pragma once

#include "runtime/registry.h"
#include "runtime/sparse_form.h"

namespace opperf::sparse {

/// An operator takes the first of its forms that matches.
inline void add_form(Registry& registry, std::string_view op, SparseForm form) {
  registry.amend(op).sparse_forms.push_back(std::make_shared<SparseForm>(std::move(form)));
}

inline std::optional<Storage> if_matches(bool matches, Storage result) {
  return matches ? std::optional(result) : std::nullopt;
}

}  // namespace opperf::sparse
