#include "ops/transformer/attention.h"

#include <algorithm>
#include <cmath>

#include "ops/common/groups.h"
#include "ops/common/map.h"
#include "ops/common/operations.h"
#include "ops/common/simd.h"
#include "ops/common/widen.h"
#include "runtime/registry.h"

namespace opperf::attention {
namespace {

Shape leading_axes(const Shape& shape, int dropped) {
  return Shape(std::span(shape.begin(), std::max(shape.rank() - dropped, 0)));
}

void require_matching_key(const Settings& p, const Shape& query, const Shape& key) {
  if (key.rank() != query.rank() || key.back() != query.back() ||
      leading_axes(key, 3) != leading_axes(query, 3)) {
    fail("key has shape ", key, ", but may differ from query ", query,
         " only in its heads and its length");
  }
  if (query.rank() > 2) require_heads(query[query.rank() - 3], key[key.rank() - 3], p.enable_gqa);
}

void expect_mask(Inference& inference, const Shape& scores) {
  inference.suggest(kMask, {scores[scores.rank() - 2], scores.back()});
  const Shape& mask = inference.shape(kMask);
  if (Shape both; !broadcast_shapes(scores, mask, both) || both != scores) {
    fail("attn_mask has shape ", mask, ", which does not broadcast to the scores, ", scores);
  }
  const DType dtype = inference.dtype(kMask);
  if (dtype != DType::boolean && dtype != DType::float32 && dtype != inference.dtype()) {
    fail("attn_mask is ", dtype, ", but must be bool, float32 or the dtype of query");
  }
}

void infer(Inference& inference) {
  const auto& p = inference.params<Settings>();
  if (p.dropout_p != 0)
    fail<Unsupported>("dropout_p is ", p.dropout_p, ", but only 0 is supported");
  if (p.is_causal && p.use_attn_mask) fail("is_causal and attn_mask cannot be given together");
  require_scale(p.scale);
  inference.require_rank(kQuery, 2);
  const Shape& query = inference.shape(kQuery);
  inference.suggest(kKey, query);
  const Shape& key = inference.shape(kKey);
  require_matching_key(p, query, key);
  inference.suggest(kValue, key);
  const Shape& value = inference.shape(kValue);
  if (value.rank() != key.rank() || with_last(value, key.back()) != key) {
    fail("value has shape ", value, ", but may differ from key ", key, " only in its last axis");
  }
  inference.expect_dtype(kKey, inference.dtype());
  inference.expect_dtype(kValue, inference.dtype());
  if (p.use_attn_mask) expect_mask(inference, with_last(query, key[key.rank() - 2]));
  inference.output(with_last(query, value.back()));
  inference.output(with_last(query, 1), accumulator_dtype(inference.dtype()));
}

/// Of the pairs that a causal mask leaves.
FlopCount flops(Pass pass) {
  return [=](const Plan& plan) {
    const Shape& query = plan.in[kQuery].shape;
    const Shape& value = plan.in[kValue].shape;
    const auto queries = static_cast<double>(query[query.rank() - 2]);
    const auto keys = static_cast<double>(value[value.rank() - 2]);
    const double side = std::min(queries, keys);
    const double pairs = plan.params.as<Settings>().is_causal
                             ? side * (side + 1) / 2 + (queries - side) * keys
                             : queries * keys;
    return static_cast<double>(leading_axes(query, 2).size()) * pairs *
           flops_per_pair(pass, query.back(), value.back());
  };
}

Positions batched(const Plan& plan) {
  const Shape& query = plan.in[kQuery].shape;
  if (query.rank() < 3 || query[0] != plan.in[kKey].shape[0]) return {};
  const bool mask_has_batch = plan.in.size() > kMask &&
                              plan.in[kMask].shape.rank() == query.rank() &&
                              plan.in[kMask].shape[0] > 1;
  return mask_has_batch ? Positions::all() : Positions{kQuery, kKey, kValue};
}

bool tuned(Call& call) {
  const Problem p(call);
  if (!p.suits_floats()) return false;
  call.is_backward ? tuned_backward(call, p) : tuned_forward(call, p);
  call.impl = simd::active_name();
  return true;
}

bool on_halves(Call& call) {
  return !call.is_backward && Problem(call).is_decode() &&
         run_in_float32(call, tuned, {.inputs = {kKey, kValue}});
}

Op declaration() {
  const Kernel kernel = cpu_kernel({.plain = [](Call& call) { plain(call, Problem(call)); },
                                    .tuned = tuned,
                                    .halves = on_halves});
  const Kernel sizes = [](Call& call) { terms(call, Problem(call)); };
  Op op("scaled_dot_product_attention", "transformer",
        "softmax(scale query key' + mask) value, as in PyTorch. A query that sees no key gives 0.");
  op.familiar("sdpa")
      .params<Settings>()
      .input({.name = "query", .help = "Any batch axes, then heads, length and depth."})
      .input({.name = "key", .help = "As query, with its own heads and length."})
      .input({.name = "value", .help = "As key, with its own depth."})
      .input({.name = "attn_mask",
              .help = "With use_attn_mask: true where a query sees a key, or numbers to add to the "
                      "scores. It broadcasts to the scores.",
              .domain_for =
                  [](const Plan& plan) {
                    return is_floating(plan.in[kMask].dtype) ? Domain::normal()
                                                             : Domain::indices(0, 1);
                  },
              .present = [](const Params& params) { return params.as<Settings>().use_attn_mask; },
              .dtype = DType::boolean,
              .holds_scores = true})
      .outputs({{"output"}, {"logsumexp", false, [](const Params& /*params*/) { return false; }}})
      .shape_class("attention")
      .infer(infer)
      .batched_if(batched)
      .kernel(kernel)
      .on_gpu()
      .flops(flops(Pass::forward))
      .accuracy(Accuracy::summed(16))
      .terms(sizes)
      .gradient({.kernel = kernel,
                 .reads = {Positions::all(), Positions::all()},
                 .flops = flops(Pass::backward),
                 .accuracy = Accuracy::summed(32),
                 .terms = sizes});
  return op;
}

}  // namespace

void Settings::describe(Fields<Settings>& f) {
  f.add("use_attn_mask", &Settings::use_attn_mask, "Takes the attn_mask input.");
  f.add("dropout_p", &Settings::dropout_p, "The rate of dropout on the weights. It must be 0.");
  f.add("is_causal", &Settings::is_causal, "Query i sees keys 0 to i only.")
      .timed({"true", "false"});
  f.add("scale", &Settings::scale, "Multiplies the scores; None for 1 / sqrt(depth).");
  f.add("enable_gqa", &Settings::enable_gqa,
        "Lets each key head serve several neighbouring query heads.");
}

double scale_for(std::optional<double> given, int64_t depth) {
  return given.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(depth, 1))));
}

void require_scale(std::optional<double> given) {
  if (const double scale = given.value_or(1); !std::isfinite(scale))
    fail("scale is ", scale, ", but must be finite");
}

void require_heads(int64_t query_heads, int64_t heads, bool enable_gqa) {
  if (heads == query_heads || heads == 1) return;
  if (!enable_gqa || heads == 0 || query_heads % heads != 0) {
    fail("key has ", heads, " heads and query has ", query_heads,
         enable_gqa ? ", which is no multiple of that" : ", which needs enable_gqa");
  }
}

double flops_per_pair(Pass pass, int64_t depth, int64_t value_depth) {
  const double both = static_cast<double>(depth) + static_cast<double>(value_depth);
  return pass == Pass::forward ? 2 * both + 4 + kFunctionFlops : 4 * both + 4;
}

Problem::Problem(const Call& call)
    : Problem(call, call.params<Settings>().scale,
              call.params<Settings>().is_causal ? Band{.highest = 0} : Band{}) {}

Problem::Problem(const Call& call, std::optional<double> given_scale, Band seen)
    : heads(leading_axes(call.in[kKey].shape, 2).size()),
      queries(call.in[kQuery].shape[call.in[kQuery].shape.rank() - 2]),
      rows(heads == 0 ? 0 : call.out[kLogSumExp].size() / heads),
      keys(call.in[kKey].shape[call.in[kKey].shape.rank() - 2]),
      depth(call.in[kKey].shape.back()),
      value_depth(call.in[kValue].shape.back()),
      scale(scale_for(given_scale, depth)),
      band(seen) {
  if (call.in.size() <= kMask) return;
  mask_ = call.in[kMask];
  if (call.is_backward) mask_gradient_ = call.in_grad[kMask];
  const Shape mask_rows = leading_axes(mask_.shape, 1);
  mask_rows_ = Strides::broadcast(mask_rows, leading_axes(call.in[kQuery].shape, 1));
  mask_width_ = mask_.shape.rank() == 0 ? 1 : mask_.shape.back();
  mask_step_ = mask_width_ == 1 ? 0 : 1;
  is_mask_stretched_ = mask_rows.size() != heads * rows || mask_width_ != keys;
}

bool Problem::suits_floats() const {
  return std::isnormal(static_cast<float>(scale)) &&
         std::min({heads, rows, keys, depth, value_depth}) > 0;
}

Range Problem::keys_seen_by(Range some_rows) const {
  const int64_t last = some_rows.end - 1;
  const bool one_head = some_rows.begin / queries == last / queries;
  const int64_t from = (one_head ? some_rows.begin % queries : 0) + band.lowest;
  const int64_t to = (one_head ? last % queries + 1 : queries) + band.highest;
  return {std::clamp<int64_t>(from, 0, keys), std::clamp<int64_t>(to, 0, keys)};
}

bool Problem::level_mask(Call& call) {
  // Beyond this float64 loses the scores too, and every framework weighs the keys alike.
  constexpr float kAbsorbing = -0x1p56F;
  if (!mask_ || mask_.dtype == DType::boolean) return false;
  const int64_t count = mask_.size() / mask_width_;
  float* levels = nullptr;
  for (int64_t row = 0; row < count; ++row) {
    const std::span line(mask_.as<float>() + row * mask_width_, mask_width_);
    const auto is_safe = [](float term) { return !(term < -kLargestSafeScore); };
    if (is_safe(line.back()) || std::ranges::any_of(line, is_safe)) continue;
    const float top = std::ranges::max(line);
    if (top < kAbsorbing) continue;
    if (levels == nullptr) std::fill_n(levels = call.scratch<float>(count), count, 0.0F);
    levels[row] = top;
  }
  mask_levels_ = levels;
  return levels != nullptr;
}

template <class T>
void Problem::mask(const Block<T>& scores) const {
  constexpr T kHidden = -std::numeric_limits<T>::infinity();
  const int64_t count = scores.key_count();
  const int64_t stride = scores.key_stride;
  // The rows' bands are checked one by one only where some row misses a key of the block.
  const bool is_cut =
      scores.keys.begin < queries - 1 + band.lowest || scores.keys.end - 1 > band.highest;
  int64_t position = scores.rows.begin % queries;
  for (int64_t row = 0; row < scores.row_count() && (is_cut || mask_); ++row) {
    T* line = scores.data + row * scores.row_stride;
    if (is_cut) {
      const int64_t own = position - scores.keys.begin;
      for (int64_t j = 0; j < std::min(own + band.lowest, count); ++j) line[j * stride] = kHidden;
      for (int64_t j = std::max<int64_t>(own + band.highest + 1, 0); j < count; ++j)
        line[j * stride] = kHidden;
      if (++position == queries) position = 0;
      continue;
    }
    const int64_t offset = mask_offset(scores.head, scores.rows.begin + row, scores.keys.begin);
    if (mask_.dtype == DType::boolean) {
      // An index in place of a branch, which a random mask would defeat.
      const uint8_t* sees = mask_.as<uint8_t>() + offset;
      for (int64_t j = 0; j < count; ++j) {
        const T choices[2] = {kHidden, line[j * stride]};
        line[j * stride] = choices[sees[j * mask_step_] != 0 ? 1 : 0];
      }
    } else {
      const T level = mask_level(scores.head, scores.rows.begin + row);
      for (int64_t j = 0; j < count; ++j)
        line[j * stride] += mask_.as<T>()[offset + j * mask_step_] - level;
    }
  }
}

template <class T>
void Problem::add_to_mask_gradient(const Block<T>& gradients) const {
  for (int64_t row = 0; row < gradients.row_count(); ++row) {
    const T* line = gradients.data + row * gradients.row_stride;
    T* to = mask_gradient_.as<T>() +
            mask_offset(gradients.head, gradients.rows.begin + row, gradients.keys.begin);
    for (int64_t j = 0; j < gradients.key_count(); ++j) {
      to[j * mask_step_] += line[j * gradients.key_stride];
    }
  }
}

template void Problem::mask(const Block<float>&) const;
template void Problem::mask(const Block<double>&) const;
template void Problem::add_to_mask_gradient(const Block<float>&) const;
template void Problem::add_to_mask_gradient(const Block<double>&) const;

OPPERF_OPERATORS(registry) { registry.add(declaration()); }

}  // namespace opperf::attention
