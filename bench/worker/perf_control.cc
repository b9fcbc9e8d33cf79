#include "bench/worker/perf_control.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace opperf::worker {

std::string PerfControl::create(const std::string& stem) {
  for (const std::string& path : {stem + ".commands", stem + ".answers"}) {
    if (mkfifo(path.c_str(), 0600) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot create " + path);
  }
  return "fifo:" + stem + ".commands," + stem + ".answers";
}

PerfControl::PerfControl(const std::string& stem)
    : answers_(open((stem + ".answers").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)),
      commands_(open((stem + ".commands").c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC)) {}

PerfControl::~PerfControl() {
  close(answers_);
  close(commands_);
}

bool PerfControl::turn(bool on) const {
  constexpr int kPatienceMs = 20'000;
  // Writing to a pipe whose reader has gone would end the process.
  pollfd reader{commands_, POLLOUT, 0};
  if (commands_ < 0 || poll(&reader, 1, 0) != 1 || (reader.revents & POLLERR) != 0) return false;
  const std::string_view command = on ? "enable\n" : "disable\n";
  pollfd answered{answers_, POLLIN, 0};
  std::array<char, 64> answer{};
  return write(commands_, command.data(), command.size()) > 0 &&
         poll(&answered, 1, kPatienceMs) == 1 && read(answers_, answer.data(), answer.size()) > 0;
}

}  // namespace opperf::worker
