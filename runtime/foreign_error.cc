#include "runtime/foreign_error.h"

#include <new>

namespace opperf {

ErrorReport ErrorReport::of_current_exception() {
  try {
    throw;
  } catch (const ForeignError& error) {
    return {error.kind(), error.what(), error.traceback()};
  } catch (const Unsupported& error) {
    return {"Unsupported", error.what()};
  } catch (const OutOfMemory& error) {
    return {"OutOfMemory", error.what()};
  } catch (const std::bad_alloc&) {
    return {"OutOfMemory", "out of memory"};
  } catch (const std::exception& error) {
    return {"Error", error.what()};
  } catch (...) {
    return {"Error", "an exception of an unknown type was thrown"};
  }
}

void ErrorReport::raise() const {
  if (traceback.empty() && kind == "Unsupported") fail<Unsupported>(message);
  if (traceback.empty() && kind == "OutOfMemory") fail<OutOfMemory>(message);
  throw ForeignError(kind, message, traceback);
}

ErrorReport& last_error() {
  thread_local ErrorReport report;
  return report;
}

}  // namespace opperf
