#include "bench/machine/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <sstream>

#include "bench/machine/interrupt.h"
#include "reports/files.h"
#include "runtime/error.h"

namespace opperf::bench {

Captured::Captured() : descriptor_(memfd_create("opperf-output", MFD_CLOEXEC)) {}
Captured::~Captured() { close(descriptor_); }
std::string Captured::text() const {
  return reports::read_file(cat("/proc/self/fd/", descriptor_));
}

Child::Child(std::vector<std::string> words, bool is_shown) : name_(words.at(0)) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, is_shown ? STDERR_FILENO : output_.descriptor(),
                                   STDOUT_FILENO);
  if (!is_shown) posix_spawn_file_actions_adddup2(&actions, errors_.descriptor(), STDERR_FILENO);
  const int error_number =
      posix_spawnp(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error_number != 0) fail<Unsupported>(name_, " cannot be run: ", std::strerror(error_number));
}

Child::Child(const std::function<int()>& work, bool is_shown) : name_("opperf"), pid_(fork()) {
  if (pid_ < 0) fail("cannot start a process: ", std::strerror(errno));
  if (pid_ > 0) return;
  if (!is_shown) dup2(errors_.descriptor(), STDERR_FILENO);
  _exit([&]() noexcept { return work(); }());
}

Child::~Child() {
  send(SIGTERM);
  while (pid_ > 0 && waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

int Child::wait() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) throw_if_interrupted();
  pid_ = 0;
  // Ctrl-C ends it too, which is no failure of its own.
  throw_if_interrupted();
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool Child::has_ended() const {
  siginfo_t change{};
  return pid_ == 0 || waitid(P_PID, pid_, &change, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         change.si_pid != 0;
}

void Child::send(int signal) const {
  if (pid_ > 0) kill(pid_, signal);
}

std::string Child::complaint(bool is_first) const {
  std::vector<std::string> lines = lines_of(errors_.text());
  std::erase(lines, "Error:");
  if (lines.empty()) return name_ + " failed without a word";
  return std::string(trim(is_first ? lines.front() : lines.back()));
}

std::string output_of(std::vector<std::string> words) {
  Child child(std::move(words));
  if (child.wait() != 0) fail(child.complaint());
  return child.output();
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (!trim(line).empty()) lines.push_back(line);
  }
  return lines;
}

}  // namespace opperf::bench
