#pragma once

#include "runtime/c_api/boundary.h"
#include "runtime/operator.h"

namespace opperf::c_api {

using OperatorBox = Box<const OpDef*, 0x5245504f>;

inline const OpDef& operator_at(AtomicSymbolCreator creator) {
  return *OperatorBox::open(creator, "creator");
}

}  // namespace opperf::c_api
