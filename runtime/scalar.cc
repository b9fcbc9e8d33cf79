#include "runtime/scalar.h"

#include <charconv>

#include "runtime/convert.h"
#include "runtime/error.h"

namespace opperf {
namespace {

bool is_rounded(const Scalar& scalar) {
  return scalar.whole && convert_value<int64_t>(scalar.real) != *scalar.whole;
}

}  // namespace

void Scalar::require_held(std::string_view name, DType dtype) const {
  if (is_floating(dtype) || dtype == DType::boolean || (whole && dtype == DType::int64)) return;
  if (real < 0x1p63 && round_to(dtype, real) == std::trunc(real)) return;
  fail<Unsupported>(name, " is ", whole ? to_text(*whole) : to_text(real), ", which ", dtype,
                    " cannot hold");
}

void Scalar::require_unrounded(std::string_view name, DType dtype) const {
  if (is_floating(dtype) || !is_rounded(*this)) return;
  fail(name, " is ", *whole, ", which this operator would round to 53 bits; give it in an array");
}

Scalar detail::FieldType<Scalar>::read(const ParamSpec& spec, std::string_view text) {
  Scalar scalar{FieldType<double>::read(spec, text)};
  if (std::abs(scalar.real) < 0x1p53) return scalar;
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  int64_t whole = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), whole);
  if (error == std::errc() && end == text.end()) scalar.whole = whole;
  return scalar;
}

std::string detail::FieldType<Scalar>::spell(const ParamSpec& /*spec*/, const Scalar& value) {
  return value.whole ? to_text(*value.whole) : to_text(value.real);
}

}  // namespace opperf
