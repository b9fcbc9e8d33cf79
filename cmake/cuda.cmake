# libopperf_cuda.so, which the runtime loads when a GPU is first used.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "The GPU generations to compile for")
endif()
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
# CMake before 3.25.2 does not know nvcc's flag for C++20.
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/*.cu)
add_library(opperf_cuda MODULE ${cuda_sources})
target_link_libraries(opperf_cuda PRIVATE opperf_runtime)
# Calling a host function from a kernel is only a warning by default.
target_compile_options(opperf_cuda PRIVATE
  --expt-relaxed-constexpr --Werror=all-warnings -Xcompiler=-O1,-fwrapv)
target_link_options(opperf_cuda PRIVATE -Wl,--no-undefined)
