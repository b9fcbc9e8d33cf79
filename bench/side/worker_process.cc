#include "bench/side/worker_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <utility>

#include "bench/machine/interrupt.h"
#include "bench/machine/machine.h"
#include "bench/side/worker_watch.h"
#include "bench/worker/contention.h"
#include "reports/files.h"

namespace opperf::bench {
namespace {

using reports::Status;

std::vector<std::string> environment_with(const std::vector<std::string>& variables) {
  std::vector<std::string> all;
  for (char** entry = environ; *entry != nullptr; ++entry) all.emplace_back(*entry);
  // Google Benchmark would obey these, and take other samples than it is asked for, or none.
  for (const char* flag :
       {"DRY_RUN", "FILTER", "LIST_TESTS", "MIN_WARMUP_TIME", "OUT", "PERF_COUNTERS"})
    std::erase_if(all, [&](const std::string& entry) {
      return entry.starts_with(cat("BENCHMARK_", flag, "="));
    });
  for (const std::string& variable : variables) {
    const std::string key = variable.substr(0, variable.find('=') + 1);
    std::erase_if(all, [&](const std::string& earlier) { return earlier.starts_with(key); });
    all.push_back(variable);
  }
  return all;
}

cpu_set_t cpu_set_of(const std::vector<int>& cpus) {
  if (cpus.empty()) return initial_cpus();
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  return set;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Runs between fork and exec, so it makes only system calls.
[[noreturn]] void become_worker(pid_t parent, int socket, int memory, int log,
                                const cpu_set_t& cpus, const char* program, char** arguments,
                                char** environment) {
  setpgid(0, 0);  // Ctrl-C goes to the harness alone, which then stops the worker
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  sched_setaffinity(0, sizeof(cpu_set_t), &cpus);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // If memory runs out, the kernel should take the worker and not the harness.
  if (const int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC); score >= 0) {
    [[maybe_unused]] const ssize_t written = write(score, "1000", 4);
  }
  // Out of the way first, since a source may have a target's number.
  for (int* descriptor : {&socket, &memory, &log})
    *descriptor = fcntl(*descriptor, F_DUPFD_CLOEXEC, 10);
  dup2(socket, worker::kSocketDescriptor);
  dup2(memory, worker::kMemoryDescriptor);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  execve(program, arguments, environment);
  _exit(127);
}

/// The end of a fault's reason.
std::string last_output(int file) {
  std::array<char, 300> tail{};
  const off_t start = std::max<off_t>(0, lseek(file, 0, SEEK_END) - std::ssize(tail));
  const ssize_t count = pread(file, tail.data(), tail.size(), start);
  const std::string_view text =
      trim({tail.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))});
  std::string line(text.substr(text.rfind('\n') + 1));
  std::replace_if(
      line.begin(), line.end(), [](unsigned char c) { return c < ' '; }, ' ');
  return line.empty() ? line : "; its last output: " + line;
}

Status status_of(worker::Reply::Status status) {
  if (status == worker::Reply::Status::unsupported) return Status::unsupported;
  if (status == worker::Reply::Status::wrong) return Status::wrong;
  return status == worker::Reply::Status::out_of_memory ? Status::skipped : Status::error;
}

}  // namespace

WorkerProcess::WorkerProcess(const Launch& launch, const SharedMemory& memory) {
  std::vector<std::string> arguments = launch.arguments;
  std::vector<std::string> environment = environment_with(launch.variables);
  const cpu_set_t cpus = cpu_set_of(launch.cpus);
  std::vector<char*> argument_pointers = pointers_to(arguments);
  std::vector<char*> environment_pointers = pointers_to(environment);

  std::array<int, 2> sockets = {-1, -1};
  log_ = memfd_create("opperf-worker-output", MFD_CLOEXEC);
  const pid_t parent = getpid();
  if (log_ >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) == 0)
    pid_ = fork();
  if (pid_ == 0) {
    become_worker(parent, sockets[1], memory.descriptor(), log_, cpus, launch.program.c_str(),
                  argument_pointers.data(), environment_pointers.data());
  }
  const int error_number = errno;
  close(sockets[1]);
  socket_ = sockets[0];
  if (pid_ < 0) {
    close(socket_);
    close(log_);
    throw Fault(Status::error, cat("cannot start a worker: ", std::strerror(error_number)));
  }
}

WorkerProcess::~WorkerProcess() {
  if (alive()) stop();
  close(socket_);
  close(log_);
}

int WorkerProcess::stop() {
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);  // it may not have made its group yet
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = -1;
  return status;
}

void WorkerProcess::suspend() {
  if (!alive() || std::exchange(suspended_, true)) return;
  kill(pid_, SIGSTOP);
  // An exit is left for the next `ask` to find.
  siginfo_t change{};
  while (waitid(P_PID, pid_, &change, WSTOPPED | WEXITED | WNOWAIT) < 0 && errno == EINTR) {
  }
  // Its children come second: a worker in vfork cannot stop until its child has gone on to exec.
  kill(-pid_, SIGSTOP);
}

std::string WorkerProcess::dismiss() {
  shutdown(socket_, SHUT_RDWR);
  siginfo_t change{};
  while (alive() && waitid(P_PID, pid_, &change, WEXITED | WNOWAIT) < 0 && errno == EINTR)
    throw_if_interrupted();
  return reports::read_file(cat("/proc/self/fd/", log_));
}

std::optional<int64_t> WorkerProcess::waited_ns() const {
  return worker::total_wait_ns(to_text(server_ > 0 ? server_ : pid_));
}

void WorkerProcess::fail_crashed() {
  const int status = stop();
  // A scheduler signals a job's processes one by one, so the harness may be next. A crash that was
  // recorded meanwhile would outlast --resume.
  if (WIFSIGNALED(status) && (WTERMSIG(status) == SIGTERM || WTERMSIG(status) == SIGKILL))
    poll(nullptr, 0, 250);
  throw_if_interrupted();
  std::string reason = WIFSIGNALED(status)
                           ? cat("the worker died of signal ", WTERMSIG(status), " (",
                                 strsignal(WTERMSIG(status)), ")")
                           : cat("the worker exited with code ", WEXITSTATUS(status));
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
    reason += ", as happens when memory runs out";
  throw Fault(Status::crashed, reason + last_output(log_));
}

std::string WorkerProcess::await_message(TimeLimit& limit) {
  while (true) {
    if (std::optional<std::string> message = inbox_.take_message()) return *message;
    throw_if_interrupted();
    if (limit.spent >= limit.seconds) {
      stop();
      throw Fault(Status::timeout,
                  cat("no answer within ", limit.seconds, " s", last_output(log_)));
    }
    // Waiting in slices keeps time during which the harness itself was stopped out of the count.
    const double slice = std::min(limit.seconds - limit.spent, 0.1);
    pollfd watched{socket_, POLLIN, 0};
    const auto start = std::chrono::steady_clock::now();
    const int ready = poll(&watched, 1, static_cast<int>(slice * 1000) + 1);
    limit.spent += std::min(
        slice, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    forget_old_output(log_);
    if (const std::optional<std::string> excess = find_excess_memory(pid_)) {
      stop();
      throw Fault(Status::crashed, *excess);
    }
    if (ready > 0 && !inbox_.read_from(socket_)) fail_crashed();
  }
}

worker::Reply WorkerProcess::ask(const worker::Request& request, TimeLimit& limit) {
  if (!alive()) throw Fault(Status::crashed, "the worker is gone");
  if (std::exchange(suspended_, false) && kill(-pid_, SIGCONT) != 0) kill(pid_, SIGCONT);
  if (!worker::send_message(socket_, worker::encode(request))) fail_crashed();
  const std::string message = await_message(limit);
  worker::Reply reply;
  try {
    reply = worker::decode_reply(message);
  } catch (const std::runtime_error& error) {
    stop();
    throw Fault(Status::error, error.what());
  }
  server_ = reply.process;
  if (reply.status != worker::Reply::Status::ok) throw Fault(status_of(reply.status), reply.reason);
  return reply;
}

}  // namespace opperf::bench
