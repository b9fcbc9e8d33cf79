#include "ops/common/map_driver.h"

#include <algorithm>
#include <cstring>

#include "ops/common/broadcast.h"
#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "runtime/convert.h"
#include "runtime/text.h"

namespace opperf {
namespace {

constexpr int64_t kBlock = 1024;
/// Broadcast rows of this length or more are read where they lie; shorter ones are gathered.
constexpr int64_t kLongRow = 64;

/// A short row of one repeated element is written this wide, so that the loop has a fixed length.
constexpr int64_t kShortFill = 16;

struct alignas(64) Block {
  std::byte bytes[(kBlock + kShortFill) * sizeof(double)];
};

/// Writes the elements that `strides` gives for `count` positions, from `position` on.
template <class Word>
void gather(const Word* data, const Strides& strides, int64_t position, int64_t count, Word* out) {
  const int64_t row = strides.extent[0];
  const bool repeats = strides.stride[0] == 0;
  int64_t column = position % row;
  // Rows along the second axis are a fixed step apart, so only the rare jumps need a division.
  const int64_t rows = strides.rank > 1 ? strides.extent[1] : 1;
  int64_t row_index = position / row % rows;
  const Word* source = data + strides.offset(position - column);
  while (true) {
    if (repeats && row <= kShortFill && column == 0) {
      // All but the last of the rows before the next jump
      const int64_t whole = std::min(rows - row_index - 1, (count - 1) / row);
      const int64_t step = strides.stride[1];
      for (int64_t i = 0; i < whole; ++i)
        std::fill_n(out + i * row, kShortFill, Word{source[i * step]});
      out += whole * row;
      position += whole * row;
      count -= whole * row;
      source += whole * step;
      row_index += whole;
    }
    const int64_t n = std::min(count, row - column);
    if (repeats) {
      std::fill_n(out, n, Word{*source});
    } else {
      for (int64_t i = 0; i < n; ++i) out[i] = source[column + i];
    }
    out += n;
    position += n;
    count -= n;
    if (count == 0) return;
    column = 0;
    source += strides.stride[1];
    if (++row_index == rows) {
      row_index = 0;
      source = data + strides.offset(position);
    }
  }
}

void gather(const void* data, int64_t word, const Strides& strides, int64_t position, int64_t count,
            void* out) {
  const auto as = [&]<class Word>(Word) {
    gather(static_cast<const Word*>(data), strides, position, count, static_cast<Word*>(out));
  };
  if (word == 1) as(uint8_t{});
  if (word == 2) as(uint16_t{});
  if (word == 4) as(uint32_t{});
  if (word == 8) as(uint64_t{});
}

/// Presents one operand as contiguous elements of the compute dtype.
class Reader {
 public:
  void bind(const Operand& operand, const Shape& shape, DType compute) {
    compute_ = compute;
    if (operand.tensor == nullptr) {
      convert_fast(&operand.constant, DType::float64, &constant_, compute, 1);
      data_ = reinterpret_cast<const std::byte*>(&constant_);
      dtype_ = compute;
      strides_ = Strides::broadcast({}, shape);
    } else {
      data_ = operand.tensor->as<std::byte>();
      dtype_ = operand.tensor->dtype;
      strides_ = Strides::broadcast(operand.tensor->shape, shape);
    }
    word_ = size_of(dtype_);
    staged_count_ = 0;
  }

  /// Whether any stretch of the operand can be used as it lies.
  bool is_direct() const {
    return strides_.rank == 1 && strides_.stride[0] == 1 && dtype_ == compute_;
  }

  /// How many elements from `position` on suit this operand as one block.
  int64_t block_size(int64_t position) const {
    const int64_t row = strides_.extent[0];
    if (strides_.rank == 1) return kBlock;
    if (row >= kLongRow) return std::min(kBlock, row - position % row);
    // Whole rows, so that the next block of a repeated row is the same.
    return kBlock / row * row;
  }

  const void* read(int64_t position, int64_t count, Block& spare) {
    const int64_t row = strides_.extent[0];
    const int64_t offset = strides_.offset(position);
    const bool in_one_row = strides_.rank == 1 || position % row + count <= row;
    if (in_one_row && strides_.stride[0] == 1) {
      const std::byte* source = data_ + offset * word_;
      if (dtype_ == compute_) return source;
      convert_fast(source, dtype_, staged_.bytes, compute_, count);
      staged_count_ = 0;
      return staged_.bytes;
    }
    // One repeated element, or one repeated row: the block depends on its first offset alone.
    const bool periodic = in_one_row || (strides_.rank == 2 && strides_.stride[1] == 0);
    if (periodic && offset == staged_offset_ && count <= staged_count_) return staged_.bytes;
    std::byte* gathered = dtype_ == compute_ ? staged_.bytes : spare.bytes;
    gather(data_, word_, strides_, position, count, gathered);
    if (dtype_ != compute_) convert_fast(gathered, dtype_, staged_.bytes, compute_, count);
    staged_offset_ = offset;
    staged_count_ = periodic ? count : 0;
    return staged_.bytes;
  }

 private:
  Block staged_;
  Strides strides_;
  const std::byte* data_ = nullptr;
  int64_t word_ = 0;
  int64_t constant_ = 0;
  int64_t staged_offset_ = 0;
  int64_t staged_count_ = 0;
  DType dtype_ = DType::float32;
  DType compute_ = DType::float32;
};

DType compute_dtype(const CpuJob& job) { return compute_dtype(job, job.code->int64 != nullptr); }

/// A SIMD loop takes whole steps. The last one overlaps the one before it, or else is padded with
/// ones, which lead no function onto a slow path.
template <class T>
void run_floats(FloatLoop loop, std::array<const void*, kMaxOperands> in, unsigned repeated, T* out,
                int64_t count) {
  const int64_t whole = count / kMapStep * kMapStep;
  if (whole > 0) loop(in.data(), repeated, out, whole);
  if (whole == count) return;
  const bool overlaps = whole > 0 && std::find(in.begin(), in.end(), out) == in.end();
  const int64_t start = overlaps ? count - kMapStep : whole;
  const size_t bytes = (count - whole) * sizeof(T);
  std::array<std::array<T, kMapStep>, kMaxOperands + 1> padded;
  for (int i = 0; i < kMaxOperands; ++i) {
    if (in[i] == nullptr || (repeated >> i & 1U) != 0) continue;
    in[i] = static_cast<const T*>(in[i]) + start;
    if (overlaps) continue;
    padded[i].fill(convert_value<T>(1.0F));
    std::memcpy(padded[i].data(), in[i], bytes);
    in[i] = padded[i].data();
  }
  loop(in.data(), repeated, overlaps ? out + start : padded.back().data(), kMapStep);
  if (!overlaps) std::memcpy(out + whole, padded.back().data(), bytes);
}

/// The loop that reads and writes the job's tensors as they are, or null unless they all store T.
template <class T>
FloatLoop direct_loop(const CpuJob& job) {
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  constexpr DType kDType = kIsFloat ? DType::float32 : DType::bfloat16;
  if (job.out->dtype != kDType) return nullptr;
  for (int i = 0; i < kMaxOperands; ++i) {
    if (!job.reads(i)) continue;
    const auto& [tensor, constant] = job.operands[i];
    if (tensor != nullptr ? tensor->dtype != kDType
                          : !kIsFloat && round_to(kDType, constant) != constant)
      return nullptr;
  }
  return kIsFloat ? job.code->float32() : job.code->bfloat16();
}

/// The commonest job, on such tensors of one size, needs none of the set-up below. Says whether it
/// ran.
template <class T>
bool run_if_uniform(const CpuJob& job, int64_t begin, int64_t end) {
  const FloatLoop loop = direct_loop<T>(job);
  if (loop == nullptr) return false;
  std::array<const void*, kMaxOperands> in{};
  for (int i = 0; i < kMaxOperands; ++i) {
    if (!job.reads(i)) continue;
    const Tensor* tensor = job.operands[i].tensor;
    if (tensor == nullptr || tensor->size() != job.out->size()) return false;
    in[i] = tensor->as<T>() + begin;
  }
  run_floats(loop, in, 0, job.out->as<T>() + (begin - job.origin), end - begin);
  return true;
}

/// A job with a direct loop, on operands that are each dense or one element along a row of the
/// output.
template <class T>
class RowJob {
 public:
  /// Returns the length of those rows, or 0 for another kind of job.
  int64_t bind(const CpuJob& job) {
    loop_ = direct_loop<T>(job);
    if (loop_ == nullptr) return 0;
    job_ = &job;
    int64_t row = job.out->size();
    for (int i = 0; i < kMaxOperands; ++i) {
      if (!job.reads(i)) continue;
      const Tensor* tensor = job.operands[i].tensor;
      strides_[i] = Strides::broadcast(tensor != nullptr ? tensor->shape : Shape(), job.out->shape);
      row = std::min(row, strides_[i].extent[0]);
      if (strides_[i].stride[0] == 0) repeated_ |= 1U << i;
      if (tensor == nullptr) steps_[i].fill(convert_value<T>(job.operands[i].constant));
    }
    return row;
  }

  /// On a part of one row.
  void run(int64_t position, int64_t count) {
    std::array<const void*, kMaxOperands> in{};
    for (int i = 0; i < kMaxOperands; ++i) {
      if (!job_->reads(i)) continue;
      in[i] = steps_[i].data();
      const Tensor* tensor = job_->operands[i].tensor;
      if (tensor == nullptr) continue;
      const T* first = tensor->as<T>() + strides_[i].offset(position);
      if ((repeated_ >> i & 1U) != 0) {
        steps_[i].fill(T{*first});
      } else {
        in[i] = first;
      }
    }
    run_floats(loop_, in, repeated_, job_->out->as<T>() + (position - job_->origin), count);
  }

 private:
  alignas(64) std::array<std::array<T, kMapStep>, kMaxOperands> steps_;
  std::array<Strides, kMaxOperands> strides_;
  const CpuJob* job_ = nullptr;
  FloatLoop loop_ = nullptr;
  unsigned repeated_ = 0;
};

constexpr size_t kFusedJobs = 4;

/// Says whether it ran.
template <class T>
bool run_directly(std::span<const CpuJob> jobs, int64_t begin, int64_t end) {
  if (jobs.size() == 1 && *jobs[0].out && run_if_uniform<T>(jobs[0], begin, end)) return true;
  std::array<RowJob<T>, kFusedJobs> storage;
  size_t count = 0;
  // Each length is a product of the output's last extents, so the least divides the others.
  int64_t row = INT64_MAX;
  for (const CpuJob& job : jobs) {
    if (*job.out) row = std::min(row, storage[count++].bind(job));
  }
  if (row < kLongRow) return false;
  const int64_t most = count == 1 ? row : kBlock;
  for (int64_t position = begin, column = begin % row; position < end;) {
    const int64_t size = std::min({most, row - column, end - position});
    for (RowJob<T>& job : std::span(storage.data(), count)) job.run(position, size);
    position += size;
    column = column + size == row ? 0 : column + size;
  }
  return true;
}

/// One thread's state for any other job.
class Runner {
 public:
  void bind(const CpuJob& job) {
    job_ = &job;
    compute_ = compute_dtype(job);
    loop_ = compute_ == DType::int64 ? job.code->int64 : job.code->float64;
    if (compute_ == DType::float32) float_loop_ = job.code->float32();
    for (int i = 0; i < kMaxOperands; ++i) {
      if (job.reads(i)) readers_[i].bind(job.operands[i], job.out->shape, compute_);
    }
  }

  bool is_direct() const {
    bool direct = job_->out->dtype == compute_;
    for (int i = 0; i < kMaxOperands; ++i) direct &= !job_->reads(i) || readers_[i].is_direct();
    return direct;
  }

  int64_t block_size(int64_t position) const {
    int64_t size = kBlock;
    for (int i = 0; i < kMaxOperands; ++i) {
      if (job_->reads(i)) size = std::min(size, readers_[i].block_size(position));
    }
    return size;
  }

  void run(int64_t position, int64_t count, Block& spare) {
    std::array<const void*, kMaxOperands> in{};
    for (int i = 0; i < kMaxOperands; ++i) {
      if (job_->reads(i)) in[i] = readers_[i].read(position, count, spare);
    }
    const DType dtype = job_->out->dtype;
    void* target = job_->out->as<std::byte>() + (position - job_->origin) * size_of(dtype);
    void* out = dtype == compute_ ? target : spare.bytes;
    compute_ == DType::float32 ? run_floats(float_loop_, in, 0, static_cast<float*>(out), count)
                               : loop_(in.data(), out, count);
    if (dtype != compute_) convert_fast(out, compute_, target, dtype, count);
  }

 private:
  std::array<Reader, kMaxOperands> readers_;
  const CpuJob* job_ = nullptr;
  MapLoop loop_ = nullptr;
  FloatLoop float_loop_ = nullptr;
  DType compute_ = DType::float32;
};

}  // namespace

void run_range(std::span<const CpuJob> jobs, int64_t begin, int64_t end) {
  if (run_directly<float>(jobs, begin, end) || run_directly<BFloat16>(jobs, begin, end)) return;
  std::array<Runner, kFusedJobs> storage;
  size_t count = 0;
  for (const CpuJob& job : jobs) {
    if (*job.out) storage[count++].bind(job);
  }
  const std::span<Runner> runners(storage.data(), count);
  Block spare;
  if (count == 1 && runners[0].is_direct()) return runners[0].run(begin, end - begin, spare);
  for (int64_t position = begin; position < end;) {
    int64_t size = end - position;
    for (const Runner& runner : runners) size = std::min(size, runner.block_size(position));
    for (Runner& runner : runners) runner.run(position, size, spare);
    position += size;
  }
}

void name_impl(Call& call, DType compute) {
  call.impl = compute == DType::float32 ? simd::active_name() : "plain";
  if (compute != call.in[0].dtype) call.impl += cat(" via ", compute);
}

void run_jobs(Call& call, std::span<const CpuJob> jobs) {
  const CpuJob* last = nullptr;
  int64_t effort = 0;
  for (const CpuJob& job : jobs) {
    if (!*job.out) continue;
    last = &job;
    effort += job.code->effort;
  }
  if (last == nullptr) return;
  const DType compute = compute_dtype(*last);
  if (compute != DType::float32) effort *= 4;
  const int64_t size = last->out->size();
  // Shares start at multiples of kMapStep, which keeps vectors aligned and cache lines unshared.
  parallel_for(ceil_div(size, kMapStep), grain_for(effort * kMapStep),
               [&](int64_t begin, int64_t end) {
                 for (size_t first = 0; first < jobs.size(); first += kFusedJobs) {
                   run_range(jobs.subspan(first, std::min(kFusedJobs, jobs.size() - first)),
                             begin * kMapStep, std::min(size, end * kMapStep));
                 }
               });
  name_impl(call, compute);
}

}  // namespace opperf
