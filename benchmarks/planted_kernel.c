// A softsign plug-in with causes of slowness that macros turn on. See planted_causes.py.
#include <dlpack/dlpack.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifndef EXTRA_PERCENT
#define EXTRA_PERCENT 0
#endif
#ifndef USES_THREADS
#define USES_THREADS 1
#endif

typedef struct {
  int32_t tag, zero;
  DLTensor* tensor;
} Value;

__attribute__((noinline)) void softsign_row(const float* restrict in, float* restrict out,
                                            int64_t size) {
  for (int64_t i = 0; i < size; ++i) out[i] = in[i] / (1 + fabsf(in[i]));
}

int opperf_softsign(void* self, const Value* args, int32_t count, Value* result) {
  (void)self, (void)count, (void)result;
  const float* in = args[0].tensor->data;
  float* out = args[1].tensor->data;
  const int64_t rows = args[0].tensor->shape[0];
  const int64_t size = args[0].tensor->shape[1];
#ifdef COPIES
  static float staged[1 << 20];
  if (rows * size > 1 << 20) return -1;
  in = memcpy(staged, in, rows * size * sizeof(float));
#endif
#ifdef ALLOCATES
  void* volatile scratch = calloc(rows * size, sizeof(float));
  free(scratch);
#endif
#pragma omp parallel for if (USES_THREADS)
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t again = (row + 1) * EXTRA_PERCENT / 100 - row * EXTRA_PERCENT / 100;
    for (int64_t i = 0; i <= again; ++i) softsign_row(in + row * size, out + row * size, size);
  }
  return 0;
}
