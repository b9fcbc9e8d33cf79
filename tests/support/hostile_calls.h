// Draws calls of any operator from its declaration: small valid ones, and ones that are nearly so.
#pragma once

#include <map>
#include <random>

#include "bench/problem/case_plan.h"
#include "runtime/parse.h"

namespace opperf::test {

class HostileCalls {
 public:
  explicit HostileCalls(uint64_t seed) : engine_(seed) {}

  size_t below(size_t count) { return engine_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }
  template <class T>
  T any_of(const std::vector<T>& values) {
    return values[below(values.size())];
  }

  /// With small sizes, of which the equal ones stay equal, in the parameters too.
  bench::CaseRequest shrunk(bench::CaseRequest call) {
    std::map<int64_t, int64_t> sizes;
    const int64_t kept = any_of<int64_t>({4, 8, 16, 32});
    const auto shrink = [&](int64_t& size) {
      if (size > kept) size = sizes.try_emplace(size, small_size()).first->second;
    };
    for (bench::GivenInput& input : call.inputs) {
      for (int axis = 0; axis < input.shape.rank(); ++axis) shrink(input.shape[axis]);
    }
    for (auto& [name, text] : call.params) {
      const ParamSpec* spec = call.op->params.find(name);
      if (spec == nullptr || name == call.op->count_param || !holds_integers(*spec)) continue;
      std::vector<std::string> members = members_of(text);
      for (std::string& member : members) {
        if (is_none(member)) continue;
        int64_t value = parse_integer(member);
        shrink(value);
        member = to_text(value);
      }
      text = members.size() == 1 ? members[0] : cat("(", join(members, ","), ")");
    }
    return call;
  }

  /// Changes one thing. `plan` is that of the call before any change.
  void mutate(bench::CaseRequest& call, const Plan& plan) {
    const size_t kind = below(10);
    if (kind == 0) {
      call.dtype = any_dtype();
    } else if (call.inputs.empty() || (kind < 6 && !call.op->params.specs().empty())) {
      mutate_param(call);
    } else if (one_in(3)) {
      resize_everywhere(call);
    } else {
      // Inference would otherwise make the other inputs fit.
      if (one_in(2)) spell_out(call, plan);
      mutate_input(call.inputs[below(call.inputs.size())]);
    }
  }

 private:
  static bool holds_integers(const ParamSpec& spec) {
    return spec.type.starts_with("int") ||
           (spec.type.starts_with("tuple") && spec.type.find("float") == std::string::npos);
  }

  static std::vector<std::string> members_of(const std::string& text) {
    std::vector<std::string_view> members = tuple_members(text);
    if (members.size() == 1) members = split(members[0], 'x');
    return {members.begin(), members.end()};
  }

  static void spell_out(bench::CaseRequest& call, const Plan& plan) {
    call.inputs.clear();
    for (size_t i = 0; i < plan.in.size(); ++i)
      call.inputs.push_back({plan.input_name(i), plan.in[i].shape});
  }

  DType any_dtype() { return kAllDTypes.at(below(kAllDTypes.size())); }
  int64_t small_size() { return any_of<int64_t>({2, 3, 4, 5, 6, 7, 8, 9, 12, 17}); }
  int64_t any_size() {
    return one_in(2) ? small_size() : any_of<int64_t>({0, 0, 0, 1, 1, 1, 33, (1LL << 32) + 1});
  }

  std::string any_integer() {
    if (!one_in(4))
      return to_text(any_of<int64_t>({-13, -4, -3, -2, -1, -1, 0, 0, 1, 1, 2, 2, 3, 4, 5, 13}));
    return to_text(any_of<int64_t>(
        {INT32_MAX, 1LL << 31, INT32_MIN, (1LL << 32) + 1, 1LL << 62, INT64_MAX, INT64_MIN}));
  }

  std::string any_real() {
    if (!one_in(3)) return any_of<std::string>({"-1", "0", "0.25", "0.5", "1", "2"});
    return any_of<std::string>({"1e-30", "1e30", "-1e30", "inf", "-inf", "nan"});
  }

  std::string any_tuple(const ParamSpec& spec, const std::string& old) {
    const auto any_member = [&]() -> std::string {
      if (spec.type.starts_with("tuple of int") && one_in(4)) return "None";
      return holds_integers(spec) ? any_integer() : any_real();
    };
    std::vector<std::string> members = members_of(is_none(old) ? "()" : old);
    if (!members.empty() && !one_in(3)) {
      members[below(members.size())] = any_member();
    } else {
      members.resize(one_in(20) ? Shape::kMaxRank + 1 : below(5));
      for (std::string& member : members) member = any_member();
    }
    return cat("(", join(members, ","), ")");
  }

  std::string any_value(const ParamSpec& spec, const std::string& old) {
    if (spec.type.ends_with("None") && one_in(6)) return "None";
    if (!spec.choices.empty()) return any_of(spec.choices);
    if (spec.type.starts_with("bool")) return one_in(3) ? "false" : "true";
    if (spec.type.starts_with("dtype")) return to_text(any_dtype());
    if (spec.type.starts_with("int")) return any_integer();
    if (spec.type.starts_with("float")) return any_real();
    if (spec.type.starts_with("tuple")) return any_tuple(spec, old);
    return any_of<std::string>({"", "nonsense"});
  }

  void mutate_param(bench::CaseRequest& call) {
    const std::vector<ParamSpec>& specs = call.op->params.specs();
    if (specs.empty()) return;
    const ParamSpec& spec = specs[below(specs.size())];
    if (spec.name == call.op->dtype_param) return;
    if (!call.has_param(spec.name))
      call.params.emplace_back(spec.name, call.op->params.spell_default(spec));
    for (auto& [name, text] : call.params) {
      if (name == spec.name) text = any_value(spec, text);
    }
  }

  void resize_everywhere(bench::CaseRequest& call) {
    const Shape chosen = any_of(call.inputs).shape;
    if (chosen.rank() == 0) return;
    const int64_t before = chosen[static_cast<int>(below(chosen.rank()))];
    const int64_t after = any_size();
    for (bench::GivenInput& input : call.inputs) {
      for (int axis = 0; axis < input.shape.rank(); ++axis) {
        if (input.shape[axis] == before) input.shape[axis] = after;
      }
      if (!is_valid(input.shape)) input.shape = {after};
    }
  }

  void mutate_input(bench::GivenInput& input) {
    std::vector<int64_t> sizes(input.shape.begin(), input.shape.end());
    const size_t kind = below(12);
    if (kind < 2) {
      input.dtype = any_dtype();
    } else if (kind == 2) {
      sizes.resize(any_of<size_t>({0, 1, 6, Shape::kMaxRank}), 1);
    } else if (sizes.empty() || (kind < 5 && sizes.size() < Shape::kMaxRank)) {
      sizes.insert(sizes.begin() + static_cast<int64_t>(below(sizes.size() + 1)), any_size());
    } else if (kind < 7) {
      sizes.erase(sizes.begin() + static_cast<int64_t>(below(sizes.size())));
    } else {
      sizes[below(sizes.size())] = any_size();
    }
    if (is_valid(Shape(sizes))) input.shape = Shape(sizes);
  }

  /// No array can have any other shape.
  static bool is_valid(const Shape& shape) {
    try {
      shape.validate();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  std::mt19937_64 engine_;
};

}  // namespace opperf::test
