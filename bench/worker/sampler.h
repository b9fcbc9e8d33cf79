#pragma once

#include <functional>
#include <vector>

#include "bench/worker/protocol.h"

namespace opperf::worker {

/// Makes that many calls back to back, and returns the nanoseconds that they took.
using Batch = std::function<double(int64_t calls)>;

struct Samples {
  std::vector<double> per_call_ns;
  int64_t calls_per_sample = 1;
};

/// Warms up, sizes the batches and times them. The warm-up and the batch size do not depend on how
/// many samples are asked for, so neither does the time per call. Where batches take `stretch`
/// times as long on the wall as they report, all lengths of time shrink by that factor.
Samples sample(Sampling sampling, const Batch& batch, double stretch = 1);

/// As `sample`, where each batch must be a single call and takes long to set up, so that the limits
/// count the time on the wall.
Samples sample_singly(const Sampling& sampling, const Batch& batch);

double wall_ns(const std::function<void()>& work);

}  // namespace opperf::worker
