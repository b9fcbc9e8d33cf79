#include "reports/result.h"

#include <algorithm>

namespace opperf::reports {
namespace {

constexpr std::array<std::string_view, 9> kStatusNames = {"ok",        "not_differentiable",
                                                          "not_asked", "unsupported",
                                                          "skipped",   "wrong",
                                                          "crashed",   "timeout",
                                                          "error"};

constexpr std::array<std::string_view, 7> kVerdictNames = {
    "regressed", "improved", "unchanged", "inconclusive", "missing", "new", "uncompared"};

template <class Enum, size_t kCount>
std::optional<Enum> named(const std::array<std::string_view, kCount>& names,
                          std::string_view name) {
  const auto* found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view name_of(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }

std::optional<Status> status_named(std::string_view name) {
  return named<Status>(kStatusNames, name);
}

std::string_view name_of(Verdict verdict) { return kVerdictNames.at(static_cast<size_t>(verdict)); }

std::optional<Verdict> verdict_named(std::string_view name) {
  return named<Verdict>(kVerdictNames, name);
}

bool is_fault(Status status) { return status >= Status::wrong; }

std::string CaseResult::key() const {
  return id + " " + provider + " " + ctx + " " + std::to_string(threads) + " " + cache +
         (side ? " " + *side : "");
}

std::string_view CaseResult::arguments() const {
  const size_t open = id.find('(');
  const size_t close = id.rfind(')');
  if (open == std::string::npos || close == std::string::npos || close < open) return {};
  return std::string_view(id).substr(open + 1, close - open - 1);
}

std::optional<std::string> check_text(const PassResult& pass) {
  return pass.check == "passed" && pass.check_kind == "sampled" ? "sampled" : pass.check;
}

std::string summarise(const std::vector<CaseResult>& results) {
  std::map<Status, int64_t> counts;
  for (const CaseResult& result : results) {
    // A side need not have a backward pass.
    const bool has_backward = result.backward.status > Status::unsupported;
    const Status first =
        is_absent(result.forward.status) ? result.backward.status : result.forward.status;
    ++counts[std::max(first, has_backward ? result.backward.status : Status::ok)];
  }
  std::string text = std::to_string(results.size()) + (results.size() == 1 ? " case" : " cases");
  const char* separator = ": ";
  for (const auto& [status, count] : counts) {
    text += separator + std::to_string(count) + " " + std::string(name_of(status));
    separator = ", ";
  }
  return text;
}

std::optional<std::string> remark_on_strides(const std::vector<CaseResult>& results) {
  for (const CaseResult& result : results) {
    const auto has_strides = [](const TensorInfo& input) { return input.strides.has_value(); };
    if (result.id.find(":strides(") != std::string::npos &&
        std::ranges::none_of(result.inputs, has_strides))
      return result.provider + " has no strided tensors, so it ran such cases on compact ones";
  }
  return std::nullopt;
}

}  // namespace opperf::reports
