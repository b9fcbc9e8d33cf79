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

/// Presents one operand as contiguous elements that the loop of the compute dtype reads.
class Reader {
 public:
  void bind(const Operand& operand, const Shape& shape, DType compute) {
    const bool stays = operand.tensor != nullptr && compute == DType::float32;
    presented_ = stays ? operand.tensor->dtype : compute;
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

  DType dtype() const { return presented_; }

  /// Whether any stretch of the operand can be used as it lies.
  bool is_direct() const {
    return strides_.rank == 1 && strides_.stride[0] == 1 && dtype_ == presented_;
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
      if (dtype_ == presented_) return source;
      convert_fast(source, dtype_, staged_.bytes, presented_, count);
      staged_count_ = 0;
      return staged_.bytes;
    }
    // One repeated element, or one repeated row: the block depends on its first offset alone.
    const bool periodic = in_one_row || (strides_.rank == 2 && strides_.stride[1] == 0);
    if (periodic && offset == staged_offset_ && count <= staged_count_) return staged_.bytes;
    std::byte* gathered = dtype_ == presented_ ? staged_.bytes : spare.bytes;
    gather(data_, word_, strides_, position, count, gathered);
    if (dtype_ != presented_) convert_fast(gathered, dtype_, staged_.bytes, presented_, count);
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
  DType presented_ = DType::float32;
};

DType compute_dtype(const CpuJob& job) { return compute_dtype(job, job.code->int64 != nullptr); }

/// For fewer elements than a step. They are padded with the first, which leads no function onto a
/// slower path.
void run_padded(FloatLoop loop, const MapArrays& given, int64_t start, int64_t count) {
  using Step = std::array<uint32_t, kMapStep>;
  alignas(64) std::array<Step, kMaxOperands> from;
  alignas(64) std::array<Step, 2> to;
  MapArrays x = given;
  for (int i = 0; i < kMaxOperands; ++i) {
    if (!x.in[i] || (x.repeated >> i & 1U) != 0) continue;
    const Floats first = x.in[i] + start;
    from[i].fill(first.repeated_bits());
    x.in[i].data = std::memcpy(from[i].data(), first.data, count * first.element_bytes());
  }
  for (size_t i = 0; i < to.size() && x.out[i]; ++i) x.out[i].data = to[i].data();
  loop(x, kMapStep);
  for (size_t i = 0; i < to.size() && x.out[i]; ++i)
    std::memcpy((given.out[i] + start).data, to[i].data(), count * x.out[i].element_bytes());
}

void run_floats(FloatLoop loop, const MapArrays& x, int64_t count) {
  const auto is_output = [&](Floats in) {
    return in && (in.data == x.out[0].data || in.data == x.out[1].data);
  };
  // Steps that overlap would compute an element twice.
  if (count >= kMapStep && std::ranges::none_of(x.in, is_output)) return loop(x, count);
  const int64_t whole = count / kMapStep * kMapStep;
  if (whole > 0) loop(x, whole);
  if (whole < count) run_padded(loop, x, whole, count - whole);
}

/// Where the job's output holds that position.
Floats output_at(const CpuJob& job, int64_t position) {
  return Floats(*job.out) + (position - job.origin);
}

/// The commonest job, on tensors of one size, needs none of the set-up below. Says whether it ran.
bool run_if_uniform(const CpuJob& job, int64_t begin, int64_t end) {
  MapArrays x{.out = {output_at(job, begin)}};
  for (int i = 0; i < kMaxOperands; ++i) {
    if (!job.reads(i)) continue;
    const Tensor* tensor = job.operands[i].tensor;
    if (tensor == nullptr || tensor->size() != job.out->size()) return false;
    x.in[i] = Floats(*tensor) + begin;
  }
  run_floats(job.code->floats(x.dtype()), x, end - begin);
  return true;
}

/// A job, or a pair of them, on operands that are each dense or one element along a row of the
/// output.
class RowJob {
 public:
  /// Returns the length of those rows. `next` is null, or runs with the job.
  int64_t bind(const CpuJob& job, const CpuJob* next) {
    job_ = &job;
    next_ = next;
    x_.out = {*job.out, next != nullptr ? Floats(*next->out) : Floats()};
    int64_t row = job.out->size();
    for (int i = 0; i < kMaxOperands; ++i) {
      if (!job.reads(i) && (next == nullptr || !next->reads(i))) continue;
      const auto& [tensor, constant] = job.operands[i];
      strides_[i] = Strides::broadcast(tensor != nullptr ? tensor->shape : Shape(), job.out->shape);
      row = std::min(row, strides_[i].extent[0]);
      if (strides_[i].stride[0] == 0) x_.repeated |= 1U << i;
      if (tensor != nullptr) {
        x_.in[i] = tensors_[i] = *tensor;
        continue;
      }
      // The loop is quicker if all its arrays have one dtype.
      const DType wanted = job.out->dtype;
      const DType dtype = round_to(wanted, constant) == constant ? wanted : DType::float32;
      convert(&constant, DType::float64, &constants_[i], dtype, 1);
      x_.in[i] = {&constants_[i], dtype};
    }
    loop_ = (next != nullptr ? job.with_next : job.code->floats)(x_.dtype());
    return row;
  }

  /// On a part of one row.
  void run(int64_t position, int64_t count) {
    for (int i = 0; i < kMaxOperands; ++i) {
      if (tensors_[i]) x_.in[i] = tensors_[i] + strides_[i].offset(position);
    }
    x_.out[0] = output_at(*job_, position);
    if (next_ != nullptr) x_.out[1] = output_at(*next_, position);
    run_floats(loop_, x_, count);
  }

 private:
  std::array<float, kMaxOperands> constants_;
  std::array<Strides, kMaxOperands> strides_;
  std::array<Floats, kMaxOperands> tensors_;
  MapArrays x_;
  const CpuJob* job_ = nullptr;
  const CpuJob* next_ = nullptr;
  FloatLoop loop_ = nullptr;
};

constexpr size_t kFusedJobs = 4;

/// Says whether it ran.
bool run_by_rows(std::span<const CpuJob> jobs, int64_t begin, int64_t end) {
  const auto suits = [](const CpuJob& job) {
    return !*job.out || compute_dtype(job) == DType::float32;
  };
  if (!std::ranges::all_of(jobs, suits)) return false;
  if (jobs.size() == 1 && *jobs[0].out && run_if_uniform(jobs[0], begin, end)) return true;
  std::array<RowJob, kFusedJobs> storage;
  size_t count = 0;
  // Each length is a product of the output's last extents, so the least divides the others.
  int64_t row = INT64_MAX;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const CpuJob& job = jobs[i];
    if (!*job.out) continue;
    const bool is_pair = job.with_next != nullptr && i + 1 < jobs.size() && *jobs[i + 1].out;
    row = std::min(row, storage[count++].bind(job, is_pair ? &jobs[++i] : nullptr));
  }
  if (row < kLongRow) return false;
  const int64_t most = count == 1 ? row : kBlock;
  for (int64_t position = begin, column = begin % row; position < end;) {
    const int64_t size = std::min({most, row - column, end - position});
    for (RowJob& job : std::span(storage.data(), count)) job.run(position, size);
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
    if (compute_ == DType::float32) {
      MapArrays x{.out = {output_at(*job_, position)}};
      for (int i = 0; i < kMaxOperands; ++i)
        x.in[i] = {const_cast<void*>(in[i]), readers_[i].dtype()};
      return run_floats(job_->code->floats(x.dtype()), x, count);
    }
    const DType dtype = job_->out->dtype;
    void* target = job_->out->as<std::byte>() + (position - job_->origin) * size_of(dtype);
    void* out = dtype == compute_ ? target : spare.bytes;
    loop_(in.data(), out, count);
    if (dtype != compute_) convert_fast(out, compute_, target, dtype, count);
  }

 private:
  std::array<Reader, kMaxOperands> readers_;
  const CpuJob* job_ = nullptr;
  MapLoop loop_ = nullptr;
  DType compute_ = DType::float32;
};

}  // namespace

void run_range(std::span<const CpuJob> jobs, int64_t begin, int64_t end) {
  if (run_by_rows(jobs, begin, end)) return;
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
