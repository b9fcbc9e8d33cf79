#include "bench/operands/stored_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "bench/problem/json_reading.h"
#include "runtime/convert.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

constexpr std::string_view kSafetensors = ".safetensors";
constexpr uint64_t kMostHeaderBytes = 100'000'000;

std::string read_bytes(std::istream& file, uint64_t count) {
  std::string bytes(count, '\0');
  if (!file.read(bytes.data(), std::ssize(bytes))) fail("it is cut short");
  return bytes;
}

/// It follows its length, which takes that many bytes.
std::string read_header(std::istream& file, int length_bytes) {
  uint64_t length = 0;
  std::memcpy(&length, read_bytes(file, length_bytes).data(), length_bytes);
  if (length > kMostHeaderBytes) fail("it does not start as such a file does");
  return read_bytes(file, length);
}

/// By NumPy's code or that of safetensors.
DType dtype_for(const std::string& code) {
  for (const DTypeTraits& row : kDTypeTraits) {
    if (!code.empty() && (code == row.numpy_code || code == row.safetensors_code)) return row.dtype;
  }
  fail("its dtype is ", code, ", and opperf has ", kStorable);
}

/// What lies between the marks after a key, in the Python dictionary that heads a `.npy` file.
std::string entry_of(const std::string& header, const char* key, char open, char close) {
  const size_t colon = header.find(':', header.find(cat("'", key, "'")));
  const size_t start = header.find(open, colon);
  const size_t end = start == std::string::npos ? start : header.find(close, start + 1);
  if (end == std::string::npos) fail("its header has no ", key);
  return header.substr(start + 1, end - start - 1);
}

std::string in_row_major_order(const std::string& bytes, const TensorType& type) {
  const int64_t width = size_of(type.dtype);
  std::string ordered(bytes.size(), '\0');
  for (int64_t from = 0; from < type.size(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t extent : type.shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&ordered[to * width], &bytes[from * width], width);
  }
  return ordered;
}

}  // namespace

bool names_stored_values(std::string_view text) {
  text = trim(text);
  return text.ends_with(".npy") || text.ends_with(kSafetensors) ||
         text.find(cat(kSafetensors, ":")) != std::string_view::npos;
}

std::string path_of_values(const std::string& name) {
  const size_t suffix = name.rfind(cat(kSafetensors, ":"));
  return suffix == std::string::npos ? name : name.substr(0, suffix + kSafetensors.size());
}

StoredValues::StoredValues(const std::string& name) : path_(path_of_values(name)) {
  std::ifstream file(path_, std::ios::binary);
  if (!file) fail("cannot read ", path_, ": ", std::strerror(errno));
  at(path_, [&] {
    if (path_.ends_with(kSafetensors)) {
      read_safetensors_header(file, name.substr(std::min(name.size(), path_.size() + 1)));
    } else {
      read_npy_header(file);
    }
    if (type_.shape.rank() == 0) type_.shape = {1};
    type_.shape.validate();
    offset_ += file.tellg();
    const auto size = static_cast<int64_t>(std::filesystem::file_size(path_));
    if (offset_ < 0 || type_.bytes() > size - offset_) fail("it is cut short");
  });
}

void StoredValues::read_npy_header(std::istream& file) {
  const std::string start = read_bytes(file, 8);
  if (!start.starts_with("\x93NUMPY")) fail("it does not start as a .npy file does");
  const std::string header = read_header(file, start[6] == 1 ? 2 : 4);
  const std::string code = entry_of(header, "descr", '\'', '\'');
  type_ = {Shape(parse_tuple(cat("(", entry_of(header, "shape", '(', ')'), ")"))),
           dtype_for(code.substr(code.empty() ? 0 : 1))};
  is_big_endian_ = code[0] == '>';
  is_column_major_ = trim(entry_of(header, "fortran_order", ':', ',')) == "True";
}

void StoredValues::read_safetensors_header(std::istream& file, const std::string& key) {
  Json header = parse_json(read_header(file, 8));
  if (!header.is_object()) fail_kind(header, "an object");
  header.erase("__metadata__");
  if (!header.contains(key) && (!key.empty() || header.size() != 1)) {
    std::vector<std::string> keys;
    for (const auto& member : header.items()) keys.push_back(member.key());
    const std::string hint = did_you_mean(key, keys);
    keys.resize(std::min<size_t>(keys.size(), 8));
    fail(key.empty() ? "name one of its tensors after a colon" : "it has no " + in_quotes(key),
         hint.empty() ? "; it has " + join(keys, ", ") : hint,
         hint.empty() && header.size() > keys.size() ? " ..." : "");
  }
  try {
    const Json& entry = key.empty() ? header.front() : header[key];
    type_ = {Shape(entry.at("shape").get<std::vector<int64_t>>()), dtype_for(entry.at("dtype"))};
    offset_ = entry.at("data_offsets").at(0).get<int64_t>();
  } catch (const Json::exception& error) {
    fail("its header is malformed: ", error.what());
  }
}

void StoredValues::read_into(const Tensor& target) const {
  at(path_, [&] {
    if (target.size() != type_.size()) fail("it has changed since the run began");
    std::ifstream file(path_, std::ios::binary);
    std::string bytes = read_bytes(file.seekg(offset_), type_.bytes());
    const int64_t width = size_of(type_.dtype);
    for (auto word = bytes.begin(); is_big_endian_ && word != bytes.end(); word += width)
      std::reverse(word, word + width);
    if (is_column_major_) bytes = in_row_major_order(bytes, type_);
    convert(bytes.data(), type_.dtype, target.data, target.dtype, target.size());
  });
}

void StoredValues::require_fit(const Plan& plan, size_t input) const {
  const Domain domain = plan.domain(input);
  const DType dtype = plan.in[input].dtype;
  const bool is_index = domain.strict && domain.kind == Domain::Kind::integers;
  if (!is_index && is_floating(type_.dtype) && is_floating(dtype)) return;
  std::vector<double> values(type_.size());
  read_into({{type_.shape, DType::float64}, values.data()});
  for (const double value : values) {
    if (round_to(dtype, value) != value)
      fail(path_, " holds ", value, ", which ", plan.input_name(input), " in ", dtype, " cannot");
    if (is_index && (value < domain.low || value > domain.high || value != std::floor(value)))
      fail(path_, " holds ", value, ", but ", plan.input_name(input), " takes ", to_text(domain));
  }
}

}  // namespace opperf::bench
