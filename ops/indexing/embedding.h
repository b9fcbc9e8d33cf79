#pragma once

#include "runtime/params.h"

namespace opperf {

struct EmbeddingParams {
  int64_t input_dim = 0;
  int64_t output_dim = 0;
  DType dtype = DType::float32;
  bool sparse_grad = false;

  static void describe(Fields<EmbeddingParams>& f) {
    f.add("input_dim", &EmbeddingParams::input_dim, "The number of rows of the weight.")
        .required()
        .at_least(1)
        .timed({"1000"});
    f.add("output_dim", &EmbeddingParams::output_dim, "The length of each row.")
        .required()
        .at_least(1)
        .timed({"16"});
    f.add("dtype", &EmbeddingParams::dtype, "The dtype of a weight that is inferred.");
    f.add("sparse_grad", &EmbeddingParams::sparse_grad,
          "Lets the gradient of the weight be row-sparse. Its values are the same.");
  }
};

}  // namespace opperf
