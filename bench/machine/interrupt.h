// Turns Ctrl-C and SIGTERM into an exception at a point where the run can stop cleanly.
#pragma once

namespace opperf::bench {

/// Not a std::exception, so that no handler for a case's errors catches it.
struct Interrupted {
  int signal;
};

/// After this, the first such signal is only noted. A second one ends the process at once.
void catch_interrupts();
void throw_if_interrupted();

}  // namespace opperf::bench
