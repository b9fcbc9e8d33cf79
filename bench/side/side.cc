#include "bench/side/side.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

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
#include "reports/files.h"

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

Side parse_side(const std::string& name) {
  if (lower(name) == kNativeProvider)
    return {kNativeProvider, Side::Kind::native, Launch::of(kNativeProvider)};
  if (name.starts_with(kTvmPrefix)) {
    return {name, Side::Kind::tvm,
            Launch::of(cat(kTvmPrefix, existing_file(name.substr(kTvmPrefix.size()))))};
  }
  if (std::optional<Side> python = parse_python_side(name)) return *python;
  if (name.find_first_of("./") == std::string::npos && access(name.c_str(), F_OK) != 0) {
    fail(
        "there is no such side or file; a side is native, torch[:PYTHON], mxnet[:PYTHON], "
        "FILE.py:FUNCTION, tvm:LIBRARY, or the path of a plug-in library or of another opperf");
  }
  const std::string path = existing_file(name);
  if (is_shared_library(path))
    return {name, Side::Kind::plugin, Launch::of(cat(kPluginPrefix, path))};
  if (access(path.c_str(), X_OK) != 0) fail("it is neither a shared library nor a program");
  Launch launch = Launch::of(kNativeProvider);
  launch.program = path;
  return {name, Side::Kind::executable, launch};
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

std::string content_of(const std::vector<std::string>& files) {
  uint64_t hash = 0;
  for (const std::string& path : files) {
    std::string bytes = access(path.c_str(), R_OK) == 0 ? reports::read_file(path) : "";
    hash = derive_seed(
        hash, std::to_string(fingerprint({{{std::ssize(bytes)}, DType::uint8}, bytes.data()})));
  }
  return files.empty() ? "" : fmt::format("{:016x}", hash);
}

worker::Description describe(const Side& side) {
  const SharedMemory memory;
  TimeLimit limit{kStartSeconds};
  try {
    WorkerProcess process(launch_of(side, default_threads()), memory);
    return process.ask({.kind = worker::Request::Kind::describe}, limit).description;
  } catch (const Fault& fault) {
    fail(side.kind == Side::Kind::executable ? "it does not answer as an opperf: " : "",
         fault.what());
  }
}

}  // namespace

Side open_side(const std::string& name, const std::vector<std::string>& variables) {
  for (const std::string& variable : variables) {
    if (variable.find('=') == std::string::npos || variable[0] == '=')
      fail("the variable ", in_quotes(variable), " is not of the form KEY=VALUE");
  }
  try {
    Side side = parse_side(name);
    side.variables = variables;
    side.description = describe(side);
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
    return side;
  } catch (const Error& error) {
    fail("side ", in_quotes(name), ": ", error.what());
  }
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
