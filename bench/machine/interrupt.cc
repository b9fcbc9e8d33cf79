#include "bench/machine/interrupt.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace opperf::bench {
namespace {

std::atomic<int> received = 0;

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int signal) { received = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  // A limit on file sizes then gives an error that can be reported.
  std::signal(SIGXFSZ, SIG_IGN);
}

void throw_if_interrupted() {
  if (received != 0) throw Interrupted{received};
}

}  // namespace opperf::bench
