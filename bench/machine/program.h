// Runs other programs, such as git, perf and Python.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace opperf::bench {

/// What a program prints.
class Captured {
 public:
  Captured();
  Captured(const Captured&) = delete;
  Captured& operator=(const Captured&) = delete;
  ~Captured();

  int descriptor() const { return descriptor_; }
  std::string text() const;

 private:
  int descriptor_;
};

/// A process that is asked to end if this object goes first. It has no standard input.
class Child {
 public:
  /// With `is_shown`, all that it prints goes to our standard error. Throws if it cannot be run.
  explicit Child(std::vector<std::string> words, bool is_shown = false);
  /// A copy of this process, which exits with what `work` returns.
  Child(const std::function<int()>& work, bool is_shown);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Its exit code, or 128 plus the signal that ended it. Throws `Interrupted`.
  int wait();
  bool has_ended() const;
  void send(int signal) const;
  std::string output() const { return output_.text(); }
  /// The last line of its standard error, or the first.
  std::string complaint(bool is_first = false) const;

 private:
  std::string name_;
  Captured output_;
  Captured errors_;
  pid_t pid_ = 0;
};

/// Throws the program's complaint if it fails.
std::string output_of(std::vector<std::string> words);

/// Those that are not empty.
std::vector<std::string> lines_of(const std::string& text);

}  // namespace opperf::bench
