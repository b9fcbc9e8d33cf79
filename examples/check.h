/* Ends the program if a call of the C API fails. */
#pragma once

#include <opperf/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s\n", MXGetLastError());
  exit(1);
}

/* A float32 array on the CPU. */
static inline NDArrayHandle make_array(const uint32_t* shape, uint32_t rank, const float* values,
                                       size_t count) {
  NDArrayHandle array = NULL;
  check(MXNDArrayCreateEx(shape, rank, 1, 0, 0, 0, &array));
  check(MXNDArraySyncCopyFromCPU(array, values, count));
  return array;
}

static inline void print_array(const char* name, NDArrayHandle array, size_t count) {
  float values[16];
  check(MXNDArraySyncCopyToCPU(array, values, count));
  printf("%s =", name);
  for (size_t i = 0; i < count; ++i) printf(" %g", values[i]);
  printf("\n");
}
