// Real values for an input, from `FILE.npy` or `FILE.safetensors:KEY`.
#pragma once

#include <string>

#include "runtime/plan.h"

namespace opperf::bench {

bool names_stored_values(std::string_view text);
/// Without the key.
std::string path_of_values(const std::string& name);

/// Its errors name the file.
class StoredValues {
 public:
  /// Reads only the file's header.
  explicit StoredValues(const std::string& name);

  const TensorType& type() const { return type_; }
  /// Converts the values to the dtype of `target`, which has their shape.
  void read_into(const Tensor& target) const;
  /// Throws if a whole number would change in that input's dtype, or an index is out of range.
  void require_fit(const Plan& plan, size_t input) const;

 private:
  void read_npy_header(std::istream& file);
  void read_safetensors_header(std::istream& file, const std::string& key);

  std::string path_;
  TensorType type_;
  int64_t offset_ = 0;
  bool is_column_major_ = false;
  bool is_big_endian_ = false;
};

}  // namespace opperf::bench
