#include "ops/random/batch.h"

#include "ops/common/copy.h"
#include "ops/random/rejection.h"
#include "ops/random/standard.h"
#include "runtime/convert.h"
#include "runtime/text.h"

namespace opperf::rng {
namespace {

/// Calls `body(distribution, begin, end)` for the part of each run that lies in the chunk, with
/// positions from the chunk's start.
template <class Body>
void for_each_run(const Batch& batch, int64_t first, int64_t count, const Body& body) {
  const int64_t run = batch.run();
  const int64_t first_run = first / run;
  const int64_t runs = (first + count - 1) / run - first_run + 1;
  std::array<std::array<double, kChunk>, 2> values;
  for (size_t i = 0; i < 2; ++i) {
    const Tensor& source = batch.parameters[i] ? batch.parameters[i] : batch.parameters[0];
    convert_fast(source.as<char>() + first_run * size_of(source.dtype), source.dtype,
                 values[i].data(), DType::float64, runs);
  }
  for (int64_t i = 0, start = first_run * run - first; i < runs; ++i, start += run) {
    body(Distribution{batch.law, values[0][i], values[1][i]}, std::max<int64_t>(start, 0),
         std::min(start + run, count));
  }
}

void write(const void* values, DType dtype, const Tensor& out, int64_t first, int64_t count) {
  convert_fast(values, dtype, out.as<char>() + first * size_of(out.dtype), out.dtype, count);
}

void draw_placed_plain(const Bits& bits, const Batch& batch, int64_t first, int64_t count) {
  std::array<double, kChunk> draws;
  standard_draws(bits, batch.law, first, count, draws.data());
  for_each_run(batch, first, count, [&](const Distribution& d, int64_t begin, int64_t end) {
    const Placement placement = placement_of(d, batch.out.dtype);
    for (int64_t i = begin; i < end; ++i) draws[i] = placement(draws[i]);
  });
  write(draws.data(), DType::float64, batch.out, first, count);
}

/// For draws that each have their own parameters. Returns false where `place_each` does.
bool place_singles(const Batch& batch, int64_t first, int64_t count, const float* draws) {
  const auto& [a, b] = batch.parameters;
  if (!b || !fits_floats(a.dtype) || !fits_floats(b.dtype)) return false;
  alignas(64) std::array<std::array<float, kChunk>, 3> rooms;
  const float* low = read_as(a, first, count, rooms[0].data());
  const float* high = read_as(b, first, count, rooms[1].data());
  float* placed = place_for(batch.out, first, rooms[2].data());
  if (!place_each(batch.law, low, high, draws, placed, count)) return false;
  write_as(placed, batch.out, first, count);
  if (batch.law != Law::uniform || !is_half(batch.out.dtype)) return true;
  // Rounding takes a few out of their intervals.
  const float* rounded = read_as(batch.out, first, count, placed);
  for (int64_t i = 0; i < count; ++i) {
    if (rounded[i] >= low[i] && rounded[i] < high[i]) continue;
    const double inside = placement_of({batch.law, low[i], high[i]}, batch.out.dtype)(draws[i]);
    write(&inside, DType::float64, batch.out, first + i, 1);
  }
  return true;
}

void draw_placed_tuned(const Bits& bits, const Batch& batch, int64_t first, int64_t count) {
  constexpr int64_t kShortestVector = 16;
  alignas(64) std::array<float, kChunk> draws;
  standard_draws(bits, batch.law, first, count, draws.data());
  const bool direct = batch.out.dtype == DType::float32;
  float* out = direct ? batch.out.as<float>() + first : draws.data();
  if (batch.run() == 1 && place_singles(batch, first, count, draws.data())) return;
  for_each_run(batch, first, count, [&](const Distribution& d, int64_t begin, int64_t end) {
    const Placement placement = placement_of(d, batch.out.dtype);
    if (end - begin >= kShortestVector)
      return place(placement, &draws[begin], out + begin, end - begin);
    for (int64_t i = begin; i < end; ++i) out[i] = static_cast<float>(placement(draws[i]));
  });
  if (!direct) write(out, DType::float32, batch.out, first, count);
}

/// A draw usually needs no more than `kRounds` blocks.
template <class Sampler, int kRounds>
void draw_rejecting(const Bits& bits, const Batch& batch, int64_t first, int64_t count) {
  const ReadyBlocks<kRounds> blocks(bits, first, count);
  std::array<double, kChunk> values;
  for_each_run(batch, first, count, [&](const Distribution& d, int64_t begin, int64_t end) {
    if (!d.is_valid()) return std::fill(values.begin() + begin, values.begin() + end, NAN);
    const Sampler sampler(d.a, d.b);
    for (int64_t i = begin; i < end; ++i) {
      Draws draws = blocks.draws(i);
      values[i] = sampler(draws);
    }
  });
  write(values.data(), DType::float64, batch.out, first, count);
}

struct Method {
  const char* name;
  void (*draw_chunk)(const Bits&, const Batch&, int64_t first, int64_t count);
};

Method rejection_method(Law law) {
  switch (law) {
    case Law::gamma:
      return {"marsaglia-tsang", draw_rejecting<Gamma, 2>};
    case Law::poisson:
      return {"ptrs", draw_rejecting<Poisson, 1>};
    case Law::binomial:
      return {"btrs", draw_rejecting<Binomial, 1>};
    case Law::negative_binomial:
      return {"gamma-poisson", draw_rejecting<NegativeBinomial, 2>};
    case Law::generalized_negative_binomial:
      return {"gamma-poisson", draw_rejecting<GeneralizedNegativeBinomial, 2>};
    default:
      return {};
  }
}

}  // namespace

Batch single_run(Law law, std::array<double, 2>& values, const Tensor& out) {
  const TensorType type{{1}, DType::float64};
  return {law, {Tensor{type, values.data()}, Tensor{type, &values[1]}}, out, true};
}

void draw(Call& call, const Batch& batch) {
  const Bits bits(call);
  Method method = rejection_method(batch.law);
  int64_t effort = 32;
  if (method.name != nullptr) {
    call.impl = call.is_reference ? "plain" : cat(method.name, ":", bits.impl());
  } else if (call.is_reference || batch.out.dtype == DType::float64) {
    method.draw_chunk = draw_placed_plain;
    call.impl = "plain";
  } else {
    method.draw_chunk = draw_placed_tuned;
    effort = 4;
    call.impl = cat(bits.impl(), is_half(batch.out.dtype) ? " via float32" : "");
  }
  for_each_chunk(batch.out.size(), effort, [&](int64_t first, int64_t count) {
    method.draw_chunk(bits, batch, first, count);
  });
}

}  // namespace opperf::rng
