#include "ops/sparse/lists.h"

#include <algorithm>
#include <numeric>

#include "ops/common/groups.h"
#include "ops/common/parallel.h"

namespace opperf::sparse {
namespace {

/// Whether a table with a slot for each of `extent` keys costs less than searching or sorting. It
/// does not for a few rows of a huge vocabulary.
bool suits_table(int64_t extent, int64_t lookups) { return extent <= 16 * lookups; }

/// The lists that have terms, with their targets.
Lists without_empty(Call& call, const Lists& lists) {
  const int64_t most = std::min(lists.count, lists.terms());
  auto* targets = call.scratch<int64_t>(most + 1);
  auto* starts = call.scratch<int64_t>(most + 1);
  int64_t count = 0;
  for (int64_t i = 0; i < lists.count; ++i) {
    targets[count] = lists.targets != nullptr ? lists.targets[i] : i;
    starts[count] = lists.starts[i];
    count += lists.starts[i + 1] > lists.starts[i] ? 1 : 0;
  }
  starts[count] = lists.terms();
  return {count, starts, targets, lists.sources, lists.factors};
}

/// `columns_of` by a counting sort. Each thread takes some columns from every row, so that it
/// writes adjacent lists and needs nothing from the others.
Lists counted_columns(Call& call, const SparseData& csr) {
  const int64_t rows = csr.type().shape[0];
  const int64_t extent = csr.type().shape[1];
  // A thread's share of a row must outweigh the search for it.
  const int parts = part_count(csr.count(), std::max(kGrain / 4, 8 * rows));
  auto* const shares = call.scratch<Range>(parts * rows);
  auto* const starts = call.scratch<int64_t>(extent + 1);
  auto* const sources = call.scratch<int64_t>(csr.count());
  auto* const factors = call.scratch<int64_t>(csr.count());
  const int64_t* const columns = csr.indices();
  const int64_t* const indptr = csr.indptr();
  parallel_parts(extent, parts, [=](int part, int64_t begin, int64_t end) {
    const auto find = [=](int64_t row, int64_t column) {
      if (column == 0 || column == extent) return indptr[column == 0 ? row : row + 1];
      return std::lower_bound(columns + indptr[row], columns + indptr[row + 1], column) - columns;
    };
    Range* const own = shares + part * rows;
    int64_t* const next = starts + 1;  // ends as the start of the following list
    std::fill(next + begin, next + end, 0);
    int64_t start = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const Range terms = own[row] = {find(row, begin), find(row, end)};
      start += terms.begin - indptr[row];
      for (int64_t term = terms.begin; term < terms.end; ++term) ++next[columns[term]];
    }
    for (int64_t column = begin; column < end; ++column)
      start += std::exchange(next[column], start);
    for (int64_t row = 0; row < rows; ++row) {
      const Range terms = own[row];
      for (int64_t term = terms.begin; term < terms.end; ++term) {
        const int64_t place = next[columns[term]]++;
        sources[place] = row;
        factors[place] = term;
      }
    }
  });
  starts[0] = 0;
  return without_empty(call, {extent, starts, nullptr, sources, factors});
}

}  // namespace

Lists group_by_key(Call& call, std::span<const int64_t> keys, int64_t extent) {
  const int64_t size = std::ssize(keys);
  auto* order = call.scratch<int64_t>(size);
  auto* targets = call.scratch<int64_t>(std::min(size, extent) + 1);
  auto* starts = call.scratch<int64_t>(std::min(size, extent) + 1);
  int64_t count = 0;
  if (suits_table(extent, size)) {
    auto* next = call.scratch<int64_t>(extent);
    std::fill_n(next, extent, 0);
    for (const int64_t key : keys) ++next[key];
    for (int64_t key = 0, start = 0; key < extent; ++key) {
      targets[count] = key;
      starts[count] = start;
      count += next[key] > 0 ? 1 : 0;
      start += std::exchange(next[key], start);
    }
    for (int64_t i = 0; i < size; ++i) order[next[keys[i]]++] = i;
  } else {
    struct Pair {
      int64_t key;
      int64_t position;
    };
    auto* pairs = call.scratch<Pair>(size);
    for (int64_t i = 0; i < size; ++i) pairs[i] = {keys[i], i};
    std::sort(pairs, pairs + size, [](const Pair& a, const Pair& b) {
      return a.key != b.key ? a.key < b.key : a.position < b.position;
    });
    for (int64_t i = 0; i < size; ++i) {
      order[i] = pairs[i].position;
      if (i > 0 && pairs[i].key == pairs[i - 1].key) continue;
      targets[count] = pairs[i].key;
      starts[count++] = i;
    }
  }
  starts[count] = size;
  return {.count = count, .starts = starts, .targets = targets, .sources = order};
}

Lists rows_of(const SparseData& csr) {
  return {.count = csr.type().shape[0], .starts = csr.indptr(), .sources = csr.indices()};
}

Lists columns_of(Call& call, const SparseData& csr) {
  const Shape& shape = csr.type().shape;
  if (suits_table(shape[1], csr.count())) return counted_columns(call, csr);
  Lists lists = group_by_key(call, std::span(csr.indices(), csr.count()), shape[1]);
  auto* row_of = call.scratch<int64_t>(csr.count());
  const int64_t* starts = csr.indptr();
  parallel_for(shape[0], kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      std::fill(row_of + starts[row], row_of + starts[row + 1], row);
    }
  });
  auto* sources = call.scratch<int64_t>(csr.count());
  parallel_for(csr.count(), kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t term = begin; term < end; ++term) sources[term] = row_of[lists.sources[term]];
  });
  lists.factors = std::exchange(lists.sources, sources);
  return lists;
}

Lists with_every_row(Call& call, const Lists& lists, int64_t rows) {
  if (lists.targets == nullptr) return lists;
  auto* starts = call.scratch<int64_t>(rows + 1);
  int64_t row = 0;
  for (int64_t i = 0; i < lists.count; ++i) {
    for (; row <= lists.targets[i]; ++row) starts[row] = lists.starts[i];
  }
  std::fill(starts + row, starts + rows + 1, lists.terms());
  return {.count = rows, .starts = starts, .sources = lists.sources, .factors = lists.factors};
}

int64_t* find_entries(Call& call, const SparseData& data, std::span<const int64_t> rows) {
  const int64_t size = std::ssize(rows);
  const int64_t extent = data.type().shape[0];
  auto* entries = call.scratch<int64_t>(size);
  const int64_t* first = data.indices();
  const int64_t* last = first + data.count();
  if (data.count() == extent) {
    std::copy(rows.begin(), rows.end(), entries);
  } else if (suits_table(extent, size)) {
    auto* table = call.scratch<int64_t>(extent);
    std::fill_n(table, extent, -1);
    for (const int64_t* at = first; at != last; ++at) table[*at] = at - first;
    parallel_for(size, kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) entries[i] = table[rows[i]];
    });
  } else {
    parallel_for(size, kGrain / 16, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t* at = std::lower_bound(first, last, rows[i]);
        entries[i] = at != last && *at == rows[i] ? at - first : -1;
      }
    });
  }
  return entries;
}

Lists restricted_to(Call& call, const Lists& lists, const SparseData& data) {
  if (data.count() == data.type().shape[0]) return lists;
  const int64_t* const entries = find_entries(call, data, std::span(lists.sources, lists.terms()));
  auto* const starts = call.scratch<int64_t>(lists.count + 1);
  const int64_t grain = grain_for(lists.terms() / std::max<int64_t>(lists.count, 1));
  parallel_for(lists.count, grain, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      uint64_t lacking = 0;
      for (int64_t term = lists.starts[i]; term < lists.starts[i + 1]; ++term)
        lacking += static_cast<uint64_t>(entries[term]) >> 63U;
      starts[i + 1] = lists.starts[i + 1] - lists.starts[i] - static_cast<int64_t>(lacking);
    }
  });
  starts[0] = 0;
  std::partial_sum(starts, starts + lists.count + 1, starts);
  auto* const sources = call.scratch<int64_t>(starts[lists.count]);
  auto* const factors = call.scratch<int64_t>(starts[lists.count]);
  parallel_for(lists.count, grain, [=](int64_t begin, int64_t end) {
    // A term that is dropped is overwritten by the next, which saves a branch.
    const int64_t last = starts[end];
    for (int64_t term = lists.starts[begin], kept = starts[begin]; kept < last; ++term) {
      const int64_t entry = entries[term];
      sources[kept] = entry;
      factors[kept] = lists.factors != nullptr ? lists.factors[term] : term;
      kept += entry >= 0 ? 1 : 0;
    }
  });
  const Lists restricted = {lists.count, starts, lists.targets, sources, factors};
  return lists.targets != nullptr ? without_empty(call, restricted) : restricted;
}

void sum_lists_into(Call& call, const Lists& lists, const Tensor& factors, const Tensor& rows,
                    const Tensor& result) {
  const int64_t width = result.shape.size(1, result.shape.rank());
  if (result.sparse == nullptr) {
    return sum_lists(call, with_every_row(call, lists, result.shape[0]), factors, rows, width,
                     result);
  }
  SparseData sums(result);
  sums.allocate(lists.count);
  std::copy_n(lists.targets, lists.count, sums.indices());
  sum_lists(call, lists, factors, rows, width, sums.values());
  *result.sparse = std::move(sums);
}

}  // namespace opperf::sparse
