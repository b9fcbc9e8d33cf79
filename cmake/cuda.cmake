# libopperf_cuda.so, which the runtime loads when a GPU is first used.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "The GPU generations to compile for")
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
  message(FATAL_ERROR "The CUDA module needs CUDA 12.8 or later, and this is ${CMAKE_CUDA_COMPILER_VERSION}. Set OPPERF_CUDA=off.")
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
# CMake before 3.25.2 does not know nvcc's flag for C++20.
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

find_package(CUDAToolkit REQUIRED)
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(EXISTS ${CUDNN_INCLUDE_DIR}/cudnn_version.h)
  file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_version.h cudnn_major REGEX "^#define CUDNN_MAJOR")
  string(REGEX MATCH "[0-9]+" cudnn_major "${cudnn_major}")
endif()
if(NOT cudnn_major GREATER_EQUAL 9 OR NOT CUDNN_LIBRARY)
  message(FATAL_ERROR "The CUDA module needs cuDNN 9 or later, with its headers. Install it, or set OPPERF_CUDA=off.")
endif()

# The tests link the same objects with a simulated GPU in place of NVIDIA's libraries.
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/*.cu)
opperf_unite(cuda_sources ${cuda_sources})
add_library(opperf_cuda_objects OBJECT ${cuda_sources})
target_include_directories(opperf_cuda_objects SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
# Calling a host function from a kernel is only a warning by default.
target_compile_options(opperf_cuda_objects PRIVATE
  --expt-relaxed-constexpr --extended-lambda --Werror=all-warnings
  -Xcompiler=-O1,-fwrapv,-Wall,-Wextra,-Wno-missing-field-initializers,-Wno-subobject-linkage)

add_library(opperf_cuda MODULE $<TARGET_OBJECTS:opperf_cuda_objects>)
target_link_libraries(opperf_cuda PRIVATE
  opperf_runtime CUDA::cublas CUDA::cusolver CUDA::cusparse ${CUDNN_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(opperf_cuda PRIVATE -Wl,--no-undefined)
