// elemwise_add with sparse operands. A sum of two stores what either does, even where that is 0.
#include <algorithm>
#include <numeric>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/sparse/forms.h"
#include "runtime/convert.h"

namespace opperf::sparse {
namespace {

template <class T>
T plus(T a, T b) {
  if constexpr (kIsShortFloat<T>) {
    return T::from(a.value() + b.value());
  } else {
    return static_cast<T>(a + b);
  }
}

/// `sum` may be `a`.
void add_elements(DType dtype, const void* a, const void* b, void* sum, int64_t count) {
  visit_dtype(dtype, [=]<class T>(T) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      static_cast<T*>(sum)[i] = plus(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
    }
  });
}

/// The entries from `begin` up to `end`, whose indices ascend.
struct Run {
  const int64_t* indices;
  int64_t begin;
  int64_t end;
};

Run row_of(const SparseData& csr, int64_t row) {
  return {csr.indices(), csr.indptr()[row], csr.indptr()[row + 1]};
}

/// Calls `visit(index, i, j)` for each index in either run, with its entry in each, or -1.
template <class Visit>
void merge(Run a, Run b, const Visit& visit) {
  while (a.begin < a.end && b.begin < b.end) {
    const int64_t index = std::min(a.indices[a.begin], b.indices[b.begin]);
    const bool in_a = a.indices[a.begin] == index;
    const bool in_b = b.indices[b.begin] == index;
    visit(index, in_a ? a.begin : -1, in_b ? b.begin : -1);
    a.begin += in_a ? 1 : 0;
    b.begin += in_b ? 1 : 0;
  }
  for (; a.begin < a.end; ++a.begin) visit(a.indices[a.begin], a.begin, -1);
  for (; b.begin < b.end; ++b.begin) visit(b.indices[b.begin], -1, b.begin);
}

SparseData add_rows(Call& call, const SparseData& a, const SparseData& b) {
  auto* rows = call.scratch<std::array<int64_t, 3>>(a.count() + b.count());
  int64_t count = 0;
  merge({a.indices(), 0, a.count()}, {b.indices(), 0, b.count()},
        [&](int64_t index, int64_t i, int64_t j) {
          rows[count++] = {index, i, j};
        });
  SparseData sum(a.type());
  sum.allocate(count);
  const int64_t width = sum.width();
  const int64_t bytes = sum.entry_bytes();
  const std::array<char*, 3> values = {a.entry(0), b.entry(0), sum.entry(0)};
  parallel_for(count, grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) {
      const auto [index, i, j] = rows[k];
      sum.indices()[k] = index;
      char* target = values[2] + k * bytes;
      if (i >= 0 && j >= 0) {
        add_elements(a.type().dtype, values[0] + i * bytes, values[1] + j * bytes, target, width);
      } else {
        std::copy_n(i >= 0 ? values[0] + i * bytes : values[1] + j * bytes, bytes, target);
      }
    }
  });
  return sum;
}

/// Merges the rows from `begin` up to `end`, and notes the length of each in `lengths`.
template <class T>
void merge_rows(const SparseData& a, const SparseData& b, int64_t begin, int64_t end,
                int64_t* lengths, int64_t* columns, T* values) {
  const T* left = a.values().as<T>();
  const T* right = b.values().as<T>();
  const T zero{};
  for (int64_t row = begin; row < end; ++row) {
    const int64_t* first = columns;
    merge(row_of(a, row), row_of(b, row), [&](int64_t index, int64_t i, int64_t j) {
      // Choosing between addresses needs no branch, which would be mispredicted half the time.
      *values++ = plus(*(i >= 0 ? left + i : &zero), *(j >= 0 ? right + j : &zero));
      *columns++ = index;
    });
    lengths[row] = columns - first;
  }
}

/// Merging is slower than copying, so it is done once, into room for the entries of both.
SparseData add_matrices(Call& call, const SparseData& a, const SparseData& b) {
  const int64_t rows = a.type().shape[0];
  const int64_t most = a.count() + b.count();
  const int parts = part_count(rows, grain_for(4 * (1 + most / rows)));
  const int64_t bytes = a.entry_bytes();
  auto* const columns = call.scratch<int64_t>(most);
  auto* const values = call.scratch<char>(most * bytes);
  const auto room = [&](int64_t row) { return a.indptr()[row] + b.indptr()[row]; };
  SparseData sum(a.type());
  int64_t* starts = sum.indptr();
  parallel_parts(rows, parts, [&](int /*part*/, int64_t begin, int64_t end) {
    visit_dtype(a.type().dtype, [&]<class T>(T) {
      merge_rows(a, b, begin, end, starts + 1, columns + room(begin),
                 reinterpret_cast<T*>(values) + room(begin));
    });
  });
  std::partial_sum(starts, starts + rows + 1, starts);
  sum.allocate(starts[rows]);
  parallel_parts(rows, parts, [&](int /*part*/, int64_t begin, int64_t end) {
    const int64_t count = starts[end] - starts[begin];
    std::copy_n(columns + room(begin), count, sum.indices() + starts[begin]);
    std::copy_n(values + room(begin) * bytes, count * bytes, sum.entry(starts[begin]));
  });
  return sum;
}

void add_to_dense(const SparseData& data, const Tensor& dense) {
  if (data.type().storage == Storage::row_sparse) {
    const int64_t width = data.width();
    const int64_t bytes = data.entry_bytes();
    const char* values = data.entry(0);
    return parallel_for(data.count(), grain_for(width), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        char* row = dense.as<char>() + data.indices()[i] * bytes;
        add_elements(dense.dtype, row, values + i * bytes, row, width);
      }
    });
  }
  const int64_t rows = dense.shape[0];
  parallel_for(rows, grain_for(4 * (1 + data.count() / rows)), [&](int64_t begin, int64_t end) {
    visit_dtype(dense.dtype, [&]<class T>(T) {
      const T* values = data.values().as<T>();
      for (int64_t row = begin; row < end; ++row) {
        T* line = dense.as<T>() + row * dense.shape[1];
        const Run run = row_of(data, row);
        for (int64_t i = run.begin; i < run.end; ++i) {
          line[run.indices[i]] = plus(line[run.indices[i]], values[i]);
        }
      }
    });
  });
}

void add(Call& call) {
  const Tensor& a = call.in[0];
  const Tensor& b = call.in[1];
  const Tensor& sum = call.out[0];
  if (sum.sparse != nullptr) {
    *sum.sparse = sum.storage == Storage::csr ? add_matrices(call, *a.sparse, *b.sparse)
                                              : add_rows(call, *a.sparse, *b.sparse);
    call.impl = "sparse:merge";
    return;
  }
  const bool starts_with_a = b.storage != Storage::dense;
  const Tensor& first = starts_with_a ? a : b;
  if (first.storage != Storage::dense) {
    copy_storage(first, sum);
  } else if (first.data != sum.data) {
    copy_tensor(first, sum);
  }
  add_to_dense(*(starts_with_a ? b : a).sparse, sum);
  call.impl = "sparse:scatter";
}

std::optional<Storage> storage_of_sum(const Plan& plan) {
  const Storage a = plan.in[0].storage;
  const Storage b = plan.in[1].storage;
  return if_matches(a != Storage::dense || b != Storage::dense, a == b ? a : Storage::dense);
}

/// One addition for each element that both store, or that is added to a dense tensor.
void count_additions(const Plan& /*plan*/, const Holdings& holdings, Cost& cost) {
  const int64_t a = holdings.in[0].elements;
  const int64_t b = holdings.in[1].elements;
  const Holding& sum = holdings.out[0];
  cost.flops = static_cast<double>(sum.type.storage == Storage::dense ? std::min(a, b)
                                                                      : a + b - sum.elements);
}

}  // namespace

OPPERF_DERIVED_OPERATORS(registry) {
  add_form(registry, "elemwise_add", {.match = storage_of_sum, .forward = {add, count_additions}});
  registry.amend("elemwise_add")
      .differences.emplace_back(
          "A sum of csr matrices is well-formed; MXNet leaves its columns unsorted, and spare "
          "entries after them.");
}

}  // namespace opperf::sparse
