#include "ops/activation/softmax.h"
#include "ops/activation/softmax_row.h"
#include "ops/common/plain_groups.h"

namespace opperf {
namespace {

/// y may be x, or null.
LogSum forward(const Softmax& softmax, const PlainGroup& line, const double* x, double* y) {
  // The element with the largest score, which is subtracted so that no exponential overflows.
  double top = x[*line.begin()];
  for (const int64_t i : line) {
    if (softmax.scale > 0 ? x[i] > top : x[i] < top) top = x[i];
  }
  const auto score = [&](int64_t i) { return (x[i] - top) * softmax.scale; };
  const double sum = sum_over(line, [&](int64_t i) {
    const double power = std::exp(score(i));
    if (y != nullptr && !softmax.is_log) y[i] = power;
    return power;
  });
  const double log_sum = std::log(sum);
  if (y != nullptr) {
    for (const int64_t i : line) y[i] = softmax.is_log ? score(i) - log_sum : y[i] / sum;
  }
  return {top, log_sum};
}

void backward(const Softmax& softmax, const PlainGroup& line, const double* y, const double* g,
              double* dx) {
  if (softmax.is_log) {
    const double sum = plain_sum(line, g);
    for (const int64_t i : line) dx[i] = (g[i] - std::exp(y[i]) * sum) * softmax.scale;
  } else {
    const double mean = sum_over(line, [&](int64_t i) { return g[i] * y[i]; }) / plain_sum(line, y);
    for (const int64_t i : line) dx[i] = y[i] * (g[i] - mean) * softmax.scale;
  }
}

}  // namespace

LogSum softmax_row(const double* x, int64_t n, double* y, double weight) {
  const PlainAxes row{{n}, {1}};
  const LogSum sum = forward({.scale = 1}, {row, 0, 0, n}, x, y);
  for (int64_t i = 0; i < n && y != nullptr; ++i) y[i] *= weight;
  return sum;
}

void softmax_plain(Call& call, const Softmax& softmax) {
  Shape kept = call.in[0].shape;
  kept[softmax.axis] = 1;
  auto* result = (call.is_backward ? call.in_grad[0] : call.out[0]).as<double>();
  for_each_group(call.in[0].shape, kept, [&](const PlainGroup& whole) {
    const bool masked = softmax.lengths != nullptr;
    if (masked) {
      for (const int64_t i : whole) result[i] = 0;
    }
    const PlainGroup line = masked ? whole.prefix(softmax.lengths[whole.index()]) : whole;
    if (call.is_backward) {
      backward(softmax, line, call.out[0].as<double>(), call.out_grad[0].as<double>(), result);
    } else {
      forward(softmax, line, call.in[0].as<double>(), result);
    }
  });
}

void softmax_terms(Call& call, const Softmax& softmax) {
  auto* y = call.out[0].as<double>();
  // The exponential magnifies the rounding of its argument by the argument's size.
  const auto probability = [&](int64_t i) {
    const double log_p = softmax.is_log ? y[i] : std::log(y[i]);
    return std::isfinite(log_p) ? (softmax.is_log ? std::exp(log_p) : y[i]) * (2 - log_p) : 0;
  };
  if (!call.is_backward) softmax_plain(call, softmax);
  Shape kept = call.in[0].shape;
  kept[softmax.axis] = 1;
  for_each_group(call.in[0].shape, kept, [&](const PlainGroup& line) {
    if (!call.is_backward) {
      for (const int64_t i : line) y[i] = softmax.is_log ? 1 : probability(i);
      return;
    }
    const auto g = [&](int64_t i) { return std::abs(call.out_grad[0].as<double>()[i]); };
    auto* dx = call.in_grad[0].as<double>();
    for (const int64_t i : line) dx[i] = probability(i);
    const double sum =
        sum_over(line, [&](int64_t i) { return softmax.is_log ? g(i) : g(i) * dx[i]; });
    for (const int64_t i : line) {
      dx[i] = std::abs(softmax.scale) *
              (softmax.is_log ? g(i) + dx[i] * sum : dx[i] * g(i) + y[i] * sum);
    }
  });
}

}  // namespace opperf
