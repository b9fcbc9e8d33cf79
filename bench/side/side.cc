#include "bench/side/side.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "bench/machine/machine.h"
#include "bench/operands/guards.h"
#include "bench/operands/inputs.h"
#include "bench/problem/declarations.h"
#include "bench/side/providers.h"
#include "bench/side/python_side.h"

namespace opperf::bench {
namespace {

/// Long enough for an interpreter to import a framework from a cold disk.
constexpr double kStartSeconds = 120;

std::string existing_file(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) fail("cannot read ", path, ": ", std::strerror(errno));
  if (!std::filesystem::is_regular_file(path)) fail("it is not a file");
  return std::filesystem::absolute(path);
}

/// Programs are shared objects too these days, but only they name a loader.
bool is_shared_library(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  file.read(reinterpret_cast<char*>(&header), sizeof(header));
  if (!file || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN)
    return false;
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  Elf64_Phdr segment{};
  for (int i = 0;
       i < header.e_phnum && file.read(reinterpret_cast<char*>(&segment), sizeof(segment)); ++i) {
    if (segment.p_type == PT_INTERP) return false;
  }
  return true;
}

Side library_side(const std::string& name, Side::Kind kind, const std::string& provider,
                  bool takes_problems) {
  return {.name = name,
          .kind = kind,
          .launch = Launch::of(cat(takes_problems ? kAnswerPrefix : "", provider)),
          .takes_problems = takes_problems};
}

Side parse_unlabelled(const std::string& name, const std::optional<ProblemSetting>& problems) {
  if (lower(name) == kNativeProvider)
    return {kNativeProvider, Side::Kind::native, Launch::of(kNativeProvider)};
  if (name.starts_with(kTvmPrefix)) {
    return library_side(name, Side::Kind::tvm,
                        cat(kTvmPrefix, existing_file(name.substr(kTvmPrefix.size()))),
                        problems.has_value());
  }
  if (std::optional<Side> python = parse_python_side(name, problems)) return *python;
  if (name.find_first_of("./") == std::string::npos && access(name.c_str(), F_OK) != 0) {
    fail(
        "there is no such side or file; a side is native, torch[:PYTHON], torch-compile, "
        "onnxruntime, jax, mxnet, "
        "FILE.py[:FUNCTION], tvm:LIBRARY, or the path of a plug-in library or of another opperf");
  }
  const std::string path = existing_file(name);
  if (is_shared_library(path))
    return library_side(name, Side::Kind::plugin, cat(kPluginPrefix, path), problems.has_value());
  if (access(path.c_str(), X_OK) != 0) fail("it is neither a shared library nor a program");
  Launch launch = Launch::of(kNativeProvider);
  launch.program = path;
  return {name, Side::Kind::executable, launch};
}

/// A path may have an equals sign too.
size_t label_length(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || text.find_first_of("/:") < equals) return 0;
  const std::string path = text.substr(0, text.find(':'));
  return access(path.c_str(), F_OK) == 0 ? 0 : equals;
}

Side parse_side(const SideRequest& request, const std::optional<ProblemSetting>& problems) {
  if (request.is_problems_own && problems) return named_side(request.text, *problems);
  const size_t length = label_length(request.text);
  const std::string typed = request.text.substr(length > 0 ? length + 1 : 0);
  if (typed.empty()) fail("the side is missing");
  Side side = parse_unlabelled(typed, problems);
  if (length > 0) side.source = std::exchange(side.name, request.text.substr(0, length));
  side.variables = request.variables;
  return side;
}

std::string stamp_of(const std::vector<std::string>& files) {
  std::string stamp;
  for (const std::string& path : files) {
    struct stat status {};
    stat(path.c_str(), &status);
    stamp += cat(status.st_size, " ", status.st_mtim.tv_sec, ".", status.st_mtim.tv_nsec, " ");
  }
  return stamp;
}

void describe(Side& side, std::chrono::steady_clock::time_point start) {
  TimeLimit limit{kStartSeconds};
  try {
    side.description =
        side.started->process->ask({.kind = worker::Request::Kind::describe}, limit).description;
    side.started->process->suspend();
  } catch (const Fault& fault) {
    fail(side.kind == Side::Kind::executable ? "it does not answer as an opperf: " : "",
         fault.what());
  }
  side.start_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (!side.starts_slowly()) side.started.reset();
  if (side.description.version != worker::kProtocolVersion) {
    fail("it is ", side.description.version < worker::kProtocolVersion ? "an older" : "a newer",
         " opperf, which times its kernels in another way (protocol ", side.description.version,
         ", and this one has ", worker::kProtocolVersion,
         "), so the two times would not be of the same thing; take a build with the same "
         "protocol, or store a run of each and give both to opperf compare");
  }
  side.stamp = stamp_of(side.description.files);
  side.content = content_of(side.description.files);
  declare_operators(side.description.declarations);
  if (side.kind == Side::Kind::function) keep_operators(side.description.operators);
}

}  // namespace

std::string content_of(const std::vector<std::string>& files) {
  uint64_t hash = 0;
  std::string piece(size_t{1} << 20, '\0');
  for (const std::string& path : files) {
    // In pieces, since a file of weights may be larger than the memory.
    std::ifstream file(path, std::ios::binary);
    do {
      file.read(piece.data(), std::ssize(piece));
      hash = derive_seed(
          hash, std::to_string(fingerprint({{{file.gcount()}, DType::uint8}, piece.data()})));
    } while (file);
  }
  return files.empty() ? "" : fmt::format("{:016x}", hash);
}

void start_ahead(Side& side, int threads) {
  side.started = std::make_shared<Started>();
  side.started->process =
      std::make_unique<WorkerProcess>(launch_of(side, threads), *side.started->memory);
  side.started->threads = threads;
}

std::vector<Side> open_sides(const std::vector<SideRequest>& requests, int threads,
                             const std::optional<ProblemSetting>& problems) {
  for (const SideRequest& request : requests) {
    for (const std::string& variable : request.variables) {
      if (variable.find('=') == std::string::npos || variable[0] == '=')
        fail("the variable ", in_quotes(variable), " is not of the form KEY=VALUE");
    }
  }
  const auto naming = [&](size_t index, const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      fail("side ", in_quotes(requests[index].text), ": ", error.what());
    }
  };
  std::vector<Side> sides(requests.size());
  for (size_t i = 0; i < sides.size(); ++i) {
    naming(i, [&] {
      const auto start = std::chrono::steady_clock::now();
      start_ahead(sides[i] = parse_side(requests[i], problems), threads);
      // A later side may be named after an operator that this one declares.
      if (!sides[i].starts_slowly()) describe(sides[i], start);
    });
  }
  const auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < sides.size(); ++i) {
    if (sides[i].starts_slowly()) naming(i, [&] { describe(sides[i], start); });
  }
  return sides;
}

const Side& reference_side() {
  // Its threads must sleep, not spin, while a kernel is timed.
  static const Side side{
      kReferenceProvider, Side::Kind::reference,
      Launch::of(kReferenceProvider, {"OMP_WAIT_POLICY=passive", "GOMP_SPINCOUNT=0"})};
  return side;
}

Launch launch_of(const Side& side, int threads, std::vector<int> cpus) {
  // Each new process would load what is there now.
  const std::vector<std::string>& files = side.description.files;
  if (stamp_of(files) != side.stamp && content_of(files) != side.content)
    throw SideChanged{side.name};
  Launch launch = side.launch;
  launch.variables = {cat("OMP_NUM_THREADS=", threads), "OMP_DYNAMIC=false"};
  // With a CPU for each thread, pinning keeps two threads from sharing one. With fewer threads, it
  // would crowd several runs onto the same first CPUs.
  if (threads == (cpus.empty() ? cpu_count() : std::ssize(cpus)) &&
      std::getenv("OMP_PROC_BIND") == nullptr)
    launch.variables.emplace_back("OMP_PROC_BIND=true");
  for (const std::vector<std::string>* more : {&side.launch.variables, &side.variables})
    launch.variables.insert(launch.variables.end(), more->begin(), more->end());
  launch.cpus = std::move(cpus);
  return launch;
}

reports::Side record_of(const Side& side) {
  reports::Side record{
      .provider = side.name, .role = side.role, .libraries = side.description.libraries};
  for (const std::string& variable : side.variables) {
    const size_t equals = variable.find('=');
    record.variables[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  record.source = side.source;
  if (!side.content.empty()) record.content = side.content;
  if (side.description.call_overhead_ns >= 0)
    record.call_overhead_ns = side.description.call_overhead_ns;
  return record;
}

void add_differences(const reports::TextMap& before, const reports::TextMap& after,
                     std::vector<std::string>& lines) {
  std::map<std::string, std::array<std::string, 2>> values;
  for (const auto& [key, value] : before) values[key] = {value, "unset"};
  for (const auto& [key, value] : after)
    values.try_emplace(key, std::array<std::string, 2>{"unset"}).first->second[1] = value;
  for (const auto& [key, both] : values) {
    if (both[0] != both[1]) lines.push_back(cat(key, ": ", both[0], " -> ", both[1]));
  }
}

}  // namespace opperf::bench
