#pragma once

#include "runtime/params.h"

namespace opperf {

/// What a loss divides its gradient by.
enum class Normalization : uint8_t { null, batch, valid };

template <class P>
void describe_normalization(Fields<P>& f, const char* help) {
  f.choice("normalization", &P::normalization, {"null", "batch", "valid"}, help);
}

}  // namespace opperf
