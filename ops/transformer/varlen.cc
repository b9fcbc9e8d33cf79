// The declarations of varlen_attn and paged_attention. Generated lengths follow from the shapes
// alone, so that the work of a case is known.
#include <numeric>

#include "ops/common/map.h"
#include "ops/common/parallel.h"
#include "ops/transformer/sequences.h"
#include "runtime/registry.h"

namespace opperf::attention {
namespace {

bool is_paged(const Plan& plan) { return plan.in.size() > kBlockTable; }
int64_t sequence_count(const Plan& plan) { return plan.in[kQueryStarts].size() - 1; }

/// The lengths go as 1, 2, 3, 1, 2, 3 and so on. With pages they are equal.
int64_t usual_start(const Plan& plan, Input which, int64_t sequence) {
  const auto weight_before = [&](int64_t i) {
    return is_paged(plan) ? i : i / 3 * 6 + i % 3 * (i % 3 + 1) / 2;
  };
  const int64_t whole = std::max<int64_t>(weight_before(sequence_count(plan)), 1);
  const int64_t tokens = std::min<int64_t>(plan.in[which].shape[0], INT32_MAX);
  return static_cast<int64_t>(static_cast<__int128_t>(tokens) * weight_before(sequence) / whole);
}

/// With pages, sequence i leaves i places of its last page empty.
int64_t usual_length(const Plan& plan, Input which, int64_t sequence) {
  if (which == kQuery || !is_paged(plan))
    return usual_start(plan, which, sequence + 1) - usual_start(plan, which, sequence);
  const int64_t page_size = plan.in[kKey].shape[1];
  const int64_t pages = plan.in[kKey].shape[0] > 0 ? plan.in[kBlockTable].shape[1] : 0;
  const double room = static_cast<double>(pages) * static_cast<double>(page_size);
  return std::max<int64_t>(
      static_cast<int64_t>(std::min<double>(room, INT32_MAX)) - sequence % page_size, 0);
}

/// The sum of `term(band, queries, keys)` over the usual sequences.
template <class Term>
double over_sequences(const Plan& plan, const Term& term) {
  double sum = 0;
  for (int64_t i = 0; i < sequence_count(plan); ++i) {
    const int64_t queries = usual_length(plan, kQuery, i);
    const int64_t keys = usual_length(plan, kKey, i);
    if (queries > 0)
      sum += term(plan.params.as<WindowSettings>().band(queries, keys), queries, keys);
  }
  return sum;
}

/// The pairs of a query i and a key below i + offset.
double pairs_below(int64_t offset, int64_t queries, int64_t keys) {
  // The sum of clamp(j, 0, keys) over every j below `end`.
  const auto before = [&](int64_t end) {
    const auto rising = static_cast<double>(std::clamp<int64_t>(end, 0, keys));
    return rising * (rising - 1) / 2 +
           static_cast<double>(std::max<int64_t>(end - keys, 0)) * static_cast<double>(keys);
  };
  offset = std::clamp(offset, -queries, keys);
  return before(offset + queries) - before(offset);
}

FlopCount varlen_flops(Pass pass) {
  return [pass](const Plan& plan) {
    const Shape& query = plan.in[kQuery].shape;
    const double pairs = over_sequences(plan, [](Band band, int64_t queries, int64_t keys) {
      return pairs_below(band.highest + 1, queries, keys) - pairs_below(band.lowest, queries, keys);
    });
    return static_cast<double>(query[1]) * pairs *
           flops_per_pair(pass, query.back(), plan.in[kValue].shape.back());
  };
}

InputSpec keys_input(const char* name, const char* help, Input which) {
  const auto seen = [which](const Plan& plan) {
    const Shape& shape = plan.in[which].shape;
    const double tokens = over_sequences(plan, [](Band band, int64_t /*queries*/, int64_t keys) {
      return static_cast<double>(keys - std::clamp<int64_t>(band.lowest, 0, keys));
    });
    const auto each = static_cast<double>(shape.size(shape.rank() - 2, shape.rank()));
    return static_cast<int64_t>(std::min(tokens * each, static_cast<double>(shape.size())));
  };
  return {.name = name, .help = help, .elements_read = seen};
}

InputSpec index_input(const char* name, const char* help, Shaping shaping) {
  return {.name = name,
          .help = help,
          .domain = Domain::indices(0, 1 << 30),
          .shaping = std::move(shaping),
          .dtype = DType::int32,
          .differentiable = false};
}

Shaping each_sequence(const char* description, int64_t (*value)(const Plan&, Input, int64_t),
                      Input which) {
  return {description, [=](const Plan& plan, std::span<double> values) {
            for (int64_t i = 0; i < std::ssize(values); ++i)
              values[i] = static_cast<double>(value(plan, which, i));
          }};
}

/// No two places share a page, as long as there are enough.
void shuffle_pages(const Plan& plan, std::span<double> values) {
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return values[i]; });
  const int64_t pages = std::max<int64_t>(plan.in[kKey].shape[0], 1);
  for (size_t i = 0; i < order.size(); ++i) values[i] = static_cast<double>(order[i] % pages);
}

/// `rank` is that of key and value. Returns the number of sequences.
int64_t infer_common(Inference& x, int rank, int64_t usual_sequences) {
  const auto& p = x.params<WindowSettings>();
  require_scale(p.scale);
  if (p.window_size.size() != 2)
    fail("window_size needs two numbers, and not ", p.window_size.size());
  x.require_rank(kKey, rank, rank);
  const Shape& query = x.shape(kQuery);
  const Shape& key = x.shape(kKey);
  if (key.back() != query.back())
    fail("key has shape ", key, ", but needs the depth of query ", query);
  require_heads(query[1], key[rank - 2], p.enable_gqa);
  x.suggest(kValue, key);
  x.require_rank(kValue, rank, rank);
  Shape value = key;
  value[rank - 1] = x.shape(kValue).back();
  x.expect(kValue, value, cat("key ", key));
  x.expect_dtype(kKey, x.dtype());
  x.suggest(kQueryStarts, {usual_sequences + 1});
  x.require_rank(kQueryStarts, 1, 1);
  if (x.shape(kQueryStarts)[0] == 0) fail("cu_seq_q is empty, but needs at least its first value");
  for (size_t i = kQueryStarts; i < x.input_count(); ++i) x.expect_dtype(i, DType::int32);
  x.output({query[0], query[1], value.back()});
  x.output({query[0], query[1], 1}, accumulator_dtype(x.dtype()));
  return x.shape(kQueryStarts)[0] - 1;
}

void infer_varlen(Inference& x) {
  x.require_rank(kQuery, 3, 3);
  x.suggest(kKey, x.shape(kQuery));
  x.expect_shape(kKeyLengths, {infer_common(x, 3, 3) + 1}, "its cu_seq_q");
}

void infer_paged(Inference& x) {
  x.require_rank(kQuery, 3, 3);
  const Shape& query = x.shape(kQuery);
  x.suggest(kKey, {query[0], 16, query[1], query[2]});
  const bool knows_table = x.knows_shape(kBlockTable) && x.shape(kBlockTable).rank() == 2;
  const int64_t sequences = infer_common(x, 4, knows_table ? x.shape(kBlockTable)[0] : query[0]);
  const Shape& key = x.shape(kKey);
  if (key[1] == 0) fail("key has shape ", key, ", so its pages hold no token");
  x.expect_shape(kKeyLengths, {sequences}, "its cu_seq_q");
  x.suggest(kBlockTable, {sequences, key[0] / std::max<int64_t>(sequences, 1)});
  x.require_rank(kBlockTable, 2, 2);
  x.expect_shape(kBlockTable, {sequences, x.shape(kBlockTable)[1]}, "its cu_seq_q");
}

Op common(const char* name, const char* help, const char* key_help) {
  Op op(name, "transformer", help);
  return op.params<WindowSettings>()
      .input({.name = "query", .help = "Tokens x heads x depth, one sequence after another."})
      .input(keys_input("key", key_help, kKey))
      .input(keys_input("value", "As key, with its own depth.", kValue))
      .input(index_input("cu_seq_q",
                         "Where each sequence's queries start, and where the last ends.",
                         each_sequence("the starts of fixed lengths", usual_start, kQuery)))
      .outputs({{"output"}, {"logsumexp", false, [](const Params& /*params*/) { return false; }}})
      .kernel(attend_sequences)
      .on_gpu()
      .flops(varlen_flops(Pass::forward))
      .accuracy(Accuracy::summed(16))
      .terms(sequence_terms);
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(
      common("varlen_attn",
             "Attention within each of several packed sequences, as in PyTorch. A query "
             "that sees no key, or is in no sequence, gives 0.",
             "As query, with its own tokens and heads.")
          .input(index_input("cu_seq_k", "The same for the keys.",
                             each_sequence("the starts of fixed lengths", usual_start, kKey)))
          .shape_class("packed_attention")
          .infer(infer_varlen)
          .gradient({.kernel = attend_sequences,
                     .reads = {Positions::all(), Positions::all()},
                     .flops = varlen_flops(Pass::backward),
                     .accuracy = Accuracy::summed(32),
                     .terms = sequence_terms}));
  registry.add(
      common("paged_attention",
             "As varlen_attn, with the keys and values in the pages of a cache. It is PyTorch's "
             "varlen_attn with a block_table.",
             "The cache: pages x tokens of a page x heads x depth.")
          .input(index_input("seqused_k", "The number of keys of each sequence.",
                             each_sequence("all pages nearly full", usual_length, kKey)))
          .input(index_input("block_table", "For each sequence, the numbers of its pages in order.",
                             {"the pages in a random order", shuffle_pages}))
          .shape_class("paged_attention")
          .infer(infer_paged));
}

}  // namespace opperf::attention
