#pragma once

#include <string>

#include "runtime/error.h"

namespace opperf {

/// An error of outside code, such as a Python callback, on its way through the runtime.
class ForeignError : public Error {
 public:
  ForeignError(std::string kind, const std::string& message, std::string traceback)
      : Error(message), kind_(std::move(kind)), traceback_(std::move(traceback)) {}

  const std::string& kind() const { return kind_; }
  const std::string& traceback() const { return traceback_; }

 private:
  std::string kind_;
  std::string traceback_;
};

/// What C code learns of an error, and can say of its own.
struct ErrorReport {
  std::string kind;
  std::string message;
  std::string traceback;

  /// Describes the exception that is being handled.
  static ErrorReport of_current_exception();
  /// Throws it again, as the class that its kind names.
  [[noreturn]] void raise() const;
};

/// The last error that crossed into or out of C on this thread.
ErrorReport& last_error();

}  // namespace opperf
