#pragma once

#include <stdexcept>

#include "runtime/text.h"

namespace opperf {

/// A request that cannot be met. The message is one line: what was asked and what is wrong.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A valid request for which there is no kernel, such as a dtype that an operator lacks.
class Unsupported : public Error {
 public:
  using Error::Error;
};

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// Inference needs a shape that is not known yet.
class Incomplete : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Kind(cat(parts...));
}

}  // namespace opperf
