// Operators without inputs, which make constants, ranges and identity matrices.
#include <algorithm>
#include <cmath>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/creation/progression.h"
#include "ops/shape/view.h"
#include "runtime/convert.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

constexpr double kMostElements = 0x1p54;
constexpr const char* kShapeHelp = "The shape of the output.";
constexpr const char* kContextHelp = "The device of the output, such as cpu(0).";

struct PlaceParams {
  std::string ctx;
  DType dtype = DType::float32;

  template <class P>
  static void describe(Fields<P>& f) {
    f.add("ctx", &PlaceParams::ctx, kContextHelp);
    f.add("dtype", &PlaceParams::dtype, "The dtype of the output.");
  }
};

struct ConstantParams : PlaceParams {
  std::optional<Tuple> shape;

  template <class P>
  static void describe(Fields<P>& f) {
    f.add("shape", &ConstantParams::shape, kShapeHelp).at_least(-1);
    PlaceParams::describe(f);
  }
};

struct FullParams : ConstantParams {
  Scalar value;

  static void describe(Fields<FullParams>& f) {
    ConstantParams::describe(f);
    f.add("value", &FullParams::value, "The value of every element.").required().timed({"2.5"});
  }
};

template <class P>
void infer_constant(Inference& x) {
  const P& p = x.params<P>();
  x.generate(p.shape, p.dtype, p.ctx);
}

void infer_full(Inference& x) {
  infer_constant<FullParams>(x);
  x.params<FullParams>().value.require_held("value", x.params<FullParams>().dtype);
}

struct OpenZerosParams {
  std::optional<Tuple> shape;
  std::string ctx;
  std::string dtype = "-1";

  static void describe(Fields<OpenZerosParams>& f) {
    f.add("shape", &OpenZerosParams::shape, kShapeHelp).at_least(-1);
    f.add("ctx", &OpenZerosParams::ctx, kContextHelp);
    f.add("dtype", &OpenZerosParams::dtype, "A dtype's name or code, or -1 to leave it open.");
  }
};

void infer_open_zeros(Inference& x) {
  const auto& p = x.params<OpenZerosParams>();
  std::optional<DType> dtype;
  for (const DType coded : kAllDTypes) {
    if (p.dtype == to_text(static_cast<int>(coded))) dtype = coded;
  }
  if (!dtype && p.dtype != "-1") dtype = parse_dtype(p.dtype);
  x.generate(p.shape, dtype, p.ctx);
}

void write_progression(Call& call, const Progression& progression) {
  const Tensor& out = call.out[0];
  const int64_t element = size_of(out.dtype);
  if (call.is_reference) {
    for (int64_t i = 0, size = out.size(); i < size; ++i) {
      const double value = progression.term(i / progression.repeat);
      convert(&value, DType::float64, out.as<char>() + i * element, out.dtype, 1);
    }
    call.impl = "plain";
    return;
  }
  parallel_for(out.size(), kGrain, [&, progression](int64_t begin, int64_t end) {
    constexpr int kBlock = 512;
    double values[kBlock];
    int64_t term = begin / progression.repeat;
    int64_t copies = begin % progression.repeat;
    for (int64_t start = begin; start < end; start += kBlock) {
      const auto count = static_cast<int>(std::min<int64_t>(kBlock, end - start));
      if (progression.repeat == 1) {
        // Vectors can convert a 32-bit counter, but not a 64-bit one.
        const auto base = static_cast<double>(start);
        for (int i = 0; i < count; ++i)
          values[i] = progression.first + (base + i) * progression.step;
      } else {
        for (int i = 0; i < count; ++i) {
          values[i] = progression.first + static_cast<double>(term) * progression.step;
          if (++copies < progression.repeat) continue;
          copies = 0;
          ++term;
        }
      }
      convert_fast(values, DType::float64, out.as<char>() + start * element, out.dtype, count);
    }
  });
  call.impl = "blocked";
}

struct RangeParams : PlaceParams {
  Scalar start;
  std::optional<Scalar> stop;
  Scalar step{1};
  int64_t repeat = 1;
  bool infer_range = false;

  static void describe(Fields<RangeParams>& f) {
    f.add("start", &RangeParams::start,
          "The first value or, without stop, the end of a range from 0.")
        .required();
    f.add("stop", &RangeParams::stop, "The value to stop before.");
    f.add("step", &RangeParams::step, "The difference between values.");
    f.add("repeat", &RangeParams::repeat, "The number of copies of each value.").at_least(1);
    f.add("infer_range", &RangeParams::infer_range,
          "Without stop, begin at start and take the length from the output or the graph.");
    PlaceParams::describe(f);
  }

  double first() const { return stop || infer_range ? start.real : 0; }
};

void infer_range(Inference& x) {
  const auto& p = x.params<RangeParams>();
  const double step = p.step.real;
  if (step == 0) fail("step is 0");
  p.start.require_unrounded("start", p.dtype);
  p.stop.value_or(p.start).require_unrounded("stop", p.dtype);
  p.step.require_unrounded("step", p.dtype);
  if (p.infer_range && !p.stop) return x.generate(Tuple{-1}, p.dtype, p.ctx);
  const double stop = p.stop.value_or(p.start).real;
  const double terms = std::ceil((stop - p.first()) / step);
  if (!(terms >= 1) || terms * static_cast<double>(p.repeat) > kMostElements) {
    fail("the range from ", p.first(), " to ", stop, " in steps of ", step,
         terms >= 1 ? " is too long" : " is empty");
  }
  Scalar{p.first()}.require_held("the first value", p.dtype);
  Scalar{std::trunc(p.first()) + (terms - 1) * std::trunc(step)}.require_held("the last value",
                                                                              p.dtype);
  x.generate(Tuple{static_cast<int64_t>(terms) * p.repeat}, p.dtype, p.ctx);
}

void range(Call& call) {
  const Progression p = range_progression(call);
  const Tensor& out = call.out[0];
  if (out.dtype != DType::int64) return write_progression(call, p);
  // float64 cannot count by ones beyond 2^53.
  const auto first = convert_value<int64_t>(p.first);
  const auto step = convert_value<int64_t>(p.step);
  parallel_for(out.size(), kGrain, [&, repeat = p.repeat](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      out.as<int64_t>()[i] = first + (repeat == 1 ? i : i / repeat) * step;
    }
  });
  call.impl = "plain";
}

struct LinspaceParams : PlaceParams {
  double start = 0;
  double stop = 0;
  int64_t num = 0;
  bool endpoint = true;

  static void describe(Fields<LinspaceParams>& f) {
    f.add("start", &LinspaceParams::start, "The first value.").required();
    f.add("stop", &LinspaceParams::stop, "The end of the interval.").required();
    f.add("num", &LinspaceParams::num, "The number of values.").required().at_least(0);
    f.add("endpoint", &LinspaceParams::endpoint, "Whether stop is the last value.");
    PlaceParams::describe(f);
  }
};

void infer_linspace(Inference& x) {
  const auto& p = x.params<LinspaceParams>();
  Scalar{p.start}.require_held("start", p.dtype);
  if (p.endpoint) Scalar{p.stop}.require_held("stop", p.dtype);
  x.generate(Tuple{p.num}, p.dtype, p.ctx);
}

void linspace(Call& call) {
  const Progression p = linspace_progression(call);
  write_progression(call, p);
  if (!p.last) return;
  const Tensor& out = call.out[0];
  convert(&*p.last, DType::float64, out.as<char>() + out.bytes() - size_of(out.dtype), out.dtype,
          1);
}

struct EyeParams : PlaceParams {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t k = 0;

  static void describe(Fields<EyeParams>& f) {
    f.add("N", &EyeParams::rows, "The number of rows.").required().at_least(0);
    f.add("M", &EyeParams::columns, "The number of columns; 0 for as many as rows.").at_least(0);
    f.add("k", &EyeParams::k, "The diagonal: 0 is the main one, and positive ones lie above it.");
    PlaceParams::describe(f);
  }
};

void infer_eye(Inference& x) {
  const auto& p = x.params<EyeParams>();
  x.generate(Tuple{p.rows, p.columns > 0 ? p.columns : p.rows}, p.dtype, p.ctx);
}

void eye(Call& call) {
  const int64_t rows = call.out[0].shape[0];
  const int64_t columns = call.out[0].shape[1];
  const int64_t k = std::clamp(call.params<EyeParams>().k, -rows, columns);
  View view(call.out[0]);
  fill_view(call, 0, view);
  const std::string impl = call.impl;
  view.rank = 1;
  view.offset = k < 0 ? -k * columns : k;
  view.axes[0] = {k < 0 ? std::min(rows + k, columns) : std::min(rows, columns - k), columns + 1};
  fill_view(call, 1, view);
  call.impl = impl;
}

template <class P>
Op creating_op(const char* name, const char* help, void (*infer)(Inference&), Kernel kernel) {
  return Op(name, "creation", help)
      .params<P>()
      .dtype_param("dtype")
      .dtypes(kAnyDType)
      .infer(infer)
      .kernel(std::move(kernel))
      .on_gpu()
      .accuracy(Accuracy::exact());
}

void zeros(Call& call) { fill_view(call, 0, View(call.out[0])); }
void ones(Call& call) { fill_view(call, 1, View(call.out[0])); }
void full(Call& call) { fill_view(call, call.params<FullParams>().value, View(call.out[0])); }

}  // namespace

Progression range_progression(const Call& call) {
  const auto& p = call.params<RangeParams>();
  if (is_floating(call.out[0].dtype)) return {p.first(), p.step.real, p.repeat};
  return {std::trunc(p.first()), std::trunc(p.step.real), p.repeat};
}

Progression linspace_progression(const Call& call) {
  const auto& p = call.params<LinspaceParams>();
  const int64_t size = call.out[0].size();
  const int64_t gaps = p.endpoint ? size - 1 : size;
  Progression progression{p.start, gaps > 0 ? (p.stop - p.start) / static_cast<double>(gaps) : 0};
  if (p.endpoint && size > 1) progression.last = p.stop;
  return progression;
}

OPPERF_OPERATORS(registry) {
  registry.add(
      creating_op<ConstantParams>("_zeros", "Zeros.", infer_constant<ConstantParams>, zeros));
  registry.add(creating_op<OpenZerosParams>("_zeros_without_dtype",
                                            "Zeros, in the dtype that the output or the graph has.",
                                            infer_open_zeros, zeros));
  registry.add(creating_op<ConstantParams>("_ones", "Ones.", infer_constant<ConstantParams>, ones));
  registry.add(creating_op<FullParams>("_full", "One value everywhere.", infer_full, full));
  registry.add(
      creating_op<RangeParams>("_arange",
                               "Values a step apart. An integer dtype truncates start and step.",
                               infer_range, range)
          .dtypes(kNumbers)
          .flops(flops_per_output(2))
          .accuracy(Accuracy::elementwise(1))
          .differs("In float16, start and step keep their fractions; MXNet truncates them."));
  registry.add(creating_op<LinspaceParams>("_linspace", "Evenly spaced values in an interval.",
                                           infer_linspace, linspace)
                   .dtypes(kNumbers)
                   .flops(flops_per_output(2))
                   .accuracy(Accuracy::elementwise(1)));
  registry.add(creating_op<EyeParams>("_eye", "A matrix with ones on a diagonal.", infer_eye, eye));
}

}  // namespace opperf
