// Orders work by the data that it reads and writes.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace opperf {

class Var;

struct Access {
  enum Mode : uint8_t { read = 1, write = 2, update = read | write };
  Var* var;
  Mode mode;
};

/// Whatever the threads do, the result is that of running the work in the order it was submitted.
///
/// Work that throws leaves its error on what it writes. Work that reads such a value is skipped and
/// passes the error on. `wait` raises it, until the value is overwritten.
class Engine {
 public:
  using Work = std::function<void()>;

  /// The process waits for its work when it exits, unless `abandon_at_exit` was called.
  static Engine& global();
  static void abandon_at_exit();
  /// Whether this thread is running work that was pushed.
  static bool is_serving();

  explicit Engine(int threads) : thread_count_(threads) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// Runs `work` on an engine thread when its turn comes, and returns at once. The work must keep
  /// its variables alive. It may wait for other variables, but for none that depends on its own. A
  /// variable may be named more than once.
  void push(std::span<const Access> accesses, Work work);
  /// Runs `work` on this thread if nothing stands in its way, and says whether it did.
  bool try_run(std::span<const Access> accesses, const Work& work);
  /// Waits for its turn, then runs `work` on this thread. Errors are thrown to the caller.
  void wait_and_run(std::span<const Access> accesses, const Work& work);

  /// Waits for the writes to `var` submitted so far, and raises its error.
  void wait(Var& var);
  /// Waits until the engine is idle, and raises the first error that no wait has raised.
  void wait_all();

 private:
  friend class Var;
  struct Task;
  struct Failure {
    std::exception_ptr error;
    bool raised = false;
  };
  using Lock = std::unique_lock<std::mutex>;

  void resume_in_child();
  Lock lock_to_submit();
  void start_threads();
  void enqueue(Task& task);
  void make_ready(Task& task);
  void grant_waiting(Var& var);
  std::shared_ptr<Failure> execute(Lock& lock, std::span<const Access> accesses, const Work& work);
  void serve();

  const int thread_count_;
  std::mutex mutex_;
  std::condition_variable work_ready_;
  std::condition_variable progress_;
  std::deque<Task*> ready_;
  std::vector<std::thread> threads_;
  std::deque<std::shared_ptr<Failure>> unraised_;
  int64_t unfinished_ = 0;
  int64_t retiring_ = 0;     ///< of those, the ones that have run and are only being destroyed
  int waiting_threads_ = 0;  ///< of `threads_`, whose work waits for other work
  bool stopping_ = false;
  bool lost_work_ = false;  ///< to a fork
};

/// The dependency state of one piece of data. It belongs to one engine, whose lock guards it.
class Var {
 private:
  friend class Engine;
  struct Waiter {
    Engine::Task* task;
    bool writes;
  };

  bool admits(bool writes) const { return !writing_ && (!writes || readers_ == 0); }
  void take(bool writes) {
    if (writes) {
      writing_ = true;
    } else {
      ++readers_;
    }
  }

  int readers_ = 0;
  bool writing_ = false;
  std::list<Waiter> waiting_;
  std::shared_ptr<Engine::Failure> failure_;
};

}  // namespace opperf
