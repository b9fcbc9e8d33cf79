#include "runtime/engine.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "runtime/arena.h"
#include "runtime/error.h"

namespace opperf {
namespace {

bool writes(const Access& access) { return (access.mode & Access::write) != 0; }

/// The work that this thread runs, if it is an engine thread.
struct Serving {
  const Engine* engine = nullptr;
  std::span<const Access> accesses;
};
thread_local Serving serving;
std::atomic<bool> waits_at_exit = true;

/// One access per variable: a task that waited for itself would never run.
std::pmr::vector<Access> merged(
    std::span<const Access> accesses,
    std::pmr::memory_resource* memory = std::pmr::new_delete_resource()) {
  std::pmr::vector<Access> result(memory);
  result.reserve(accesses.size());
  for (const Access& access : accesses) {
    const auto same = std::find_if(result.begin(), result.end(),
                                   [&](const Access& other) { return other.var == access.var; });
    if (same == result.end()) {
      result.push_back(access);
    } else {
      same->mode = static_cast<Access::Mode>(same->mode | access.mode);
    }
  }
  return result;
}

}  // namespace

struct Engine::Task {
  std::pmr::vector<Access> accesses;
  Work work;  ///< empty if the submitting thread waits to run the work itself
  int blockers = 0;
};

Engine& Engine::global() {
  // Never destroyed: a thread may be stuck in an interpreter that has ended.
  static Engine* const engine = [] {
    std::atexit([] {
      if (!waits_at_exit || is_serving()) return;
      Lock lock(global().mutex_);
      global().progress_.wait(lock,
                              [] { return global().lost_work_ || global().unfinished_ == 0; });
    });
    // Waiting for the work could hang, since it may need the interpreter that is forking.
    pthread_atfork([] { global().mutex_.lock(); }, [] { global().mutex_.unlock(); },
                   [] { global().resume_in_child(); });
    return new Engine(std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 2, 8));
  }();
  return *engine;
}

void Engine::abandon_at_exit() { waits_at_exit = false; }
bool Engine::is_serving() { return serving.engine != nullptr; }

/// The parent's threads are gone, so they are forgotten, and so is their waiting.
void Engine::resume_in_child() {
  std::construct_at(&threads_);
  std::construct_at(&work_ready_);
  std::construct_at(&progress_);
  unfinished_ -= std::exchange(retiring_, 0);
  lost_work_ = lost_work_ || unfinished_ > 0;
  mutex_.unlock();
}

Engine::Lock Engine::lock_to_submit() {
  if (lost_work_) {
    fail(
        "this process was forked while calls were running, and cannot finish them; wait for all "
        "work before a fork, or spawn the process");
  }
  return Lock(mutex_);
}

Engine::~Engine() {
  {
    Lock lock(mutex_);
    progress_.wait(lock, [&] { return unfinished_ == 0; });
    stopping_ = true;
  }
  work_ready_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Engine::enqueue(Task& task) {
  ++unfinished_;
  for (const Access& access : task.accesses) {
    Var& var = *access.var;
    if (var.waiting_.empty() && var.admits(writes(access))) {
      var.take(writes(access));
    } else {
      var.waiting_.push_back({&task, writes(access)});
      ++task.blockers;
    }
  }
  if (task.blockers == 0) make_ready(task);
}

void Engine::make_ready(Task& task) {
  if (task.work) {
    ready_.push_back(&task);
    work_ready_.notify_one();
  } else {
    progress_.notify_all();
  }
}

void Engine::grant_waiting(Var& var) {
  while (!var.waiting_.empty() && var.admits(var.waiting_.front().writes)) {
    const Var::Waiter next = var.waiting_.front();
    var.waiting_.pop_front();
    var.take(next.writes);
    if (--next.task->blockers == 0) make_ready(*next.task);
  }
}

/// Runs work that holds its variables, with the lock released, and then lets go of them.
std::shared_ptr<Engine::Failure> Engine::execute(Lock& lock, std::span<const Access> accesses,
                                                 const Work& work) {
  std::shared_ptr<Failure> failure;
  for (const Access& access : accesses) {
    if (!failure && (access.mode & Access::read) != 0) failure = access.var->failure_;
  }
  if (!failure) {
    lock.unlock();
    std::exception_ptr error;
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error) {
      failure = std::make_shared<Failure>(Failure{error});
      while (!unraised_.empty() && unraised_.back()->raised) unraised_.pop_back();
      unraised_.push_back(failure);
    }
  }
  for (const Access& access : accesses) {
    Var& var = *access.var;
    if (writes(access)) {
      var.writing_ = false;
      var.failure_ = failure;
    } else {
      --var.readers_;
    }
    grant_waiting(var);
  }
  return failure;
}

void Engine::serve() {
  Lock lock(mutex_);
  while (true) {
    work_ready_.wait(lock, [&] { return stopping_ || !ready_.empty(); });
    if (ready_.empty()) return;
    std::unique_ptr<Task> task(ready_.front());
    ready_.pop_front();
    serving = {this, task->accesses};
    execute(lock, task->accesses, task->work);
    serving.accesses = {};
    // What the work captured may take locks of its own when it is destroyed.
    ++retiring_;
    lock.unlock();
    task.reset();
    lock.lock();
    --retiring_;
    if (--unfinished_ == 0) progress_.notify_all();
  }
}

/// A thread that waits is replaced, or what it waits for might find no thread to run on.
void Engine::start_threads() {
  while (static_cast<int>(threads_.size()) < thread_count_ + waiting_threads_) {
    threads_.emplace_back([this] { serve(); });
  }
}

void Engine::push(std::span<const Access> accesses, Work work) {
  auto task = std::make_unique<Task>(Task{merged(accesses), std::move(work)});
  const Lock lock = lock_to_submit();
  start_threads();
  enqueue(*task.release());
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): `serve` deletes the task

bool Engine::try_run(std::span<const Access> accesses, const Work& work) {
  Arena<256> arena;
  const std::pmr::vector<Access> distinct = merged(accesses, &arena);
  Lock lock = lock_to_submit();
  for (const Access& access : distinct) {
    if (!access.var->waiting_.empty() || !access.var->admits(writes(access))) return false;
  }
  for (const Access& access : distinct) access.var->take(writes(access));
  ++unfinished_;
  execute(lock, distinct, work);
  if (--unfinished_ == 0) progress_.notify_all();
  return true;
}

void Engine::wait_and_run(std::span<const Access> accesses, const Work& work) {
  Task task{merged(accesses), nullptr};
  for (const Access& access : task.accesses) {
    for (const Access& held : serving.accesses) {
      if (held.var == access.var && (writes(held) || writes(access))) {
        fail("an asynchronous call waits for an array that it holds; use its arguments instead");
      }
    }
  }
  Lock lock = lock_to_submit();
  enqueue(task);
  const int waiting = task.blockers > 0 && serving.engine == this ? 1 : 0;
  waiting_threads_ += waiting;
  if (waiting > 0) start_threads();
  progress_.wait(lock, [&] { return task.blockers == 0; });
  waiting_threads_ -= waiting;
  const std::shared_ptr<Failure> failure = execute(lock, task.accesses, work);
  if (--unfinished_ == 0) progress_.notify_all();
  if (failure) {
    failure->raised = true;
    std::rethrow_exception(failure->error);
  }
}

void Engine::wait(Var& var) {
  const Access access{&var, Access::read};
  wait_and_run({&access, 1}, [] {});
}

void Engine::wait_all() {
  if (serving.engine == this)
    fail("an asynchronous call cannot wait for all work, its own included");
  Lock lock = lock_to_submit();
  progress_.wait(lock, [&] { return unfinished_ == 0; });
  std::exception_ptr first;
  for (const auto& failure : unraised_) {
    if (!first && !failure->raised) first = failure->error;
  }
  unraised_.clear();
  if (first) std::rethrow_exception(first);
}

}  // namespace opperf
