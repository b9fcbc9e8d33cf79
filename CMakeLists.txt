cmake_minimum_required(VERSION 3.25)
project(opperf VERSION 0.1.0 LANGUAGES C CXX)

option(OPPERF_CUDA "Build the CUDA module" OFF)
option(OPPERF_TESTS "Build the tests and the benchmarks" ON)
set(OPPERF_SIMD_TARGETS all CACHE STRING "The instruction sets to compile kernels for: all, avx2 or avx512")
set(OPPERF_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/simd.cmake)
include(cmake/unity.cmake)
include(cmake/embed_configs.cmake)
include(cmake/embed_page.cmake)

# Sources are found by folder, so that a new operator needs no edit outside its family.
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS runtime/*.cc ops/*.cc)
opperf_take_simd(simd_sources runtime_sources)
opperf_unite(runtime_sources ${runtime_sources})
add_library(opperf_runtime SHARED ${runtime_sources} ${simd_sources})
set_target_properties(opperf_runtime PROPERTIES OUTPUT_NAME opperf)
target_link_libraries(opperf_runtime
  PUBLIC Threads::Threads dlpack::dlpack
  PRIVATE opperf_kernel_libraries PkgConfig::lapacke nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# Each SIMD source is compiled apart, and would spend much of its time on these.
target_precompile_headers(opperf_runtime PRIVATE
  <algorithm> <array> <atomic> <cmath> <functional> <map> <memory> <mutex> <numeric> <optional> <span> <string>
  <unordered_map> <vector>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_precompile_headers(opperf_runtime PRIVATE <immintrin.h>)
endif()
# On x86, GCC interleaves the independent vectors of an unrolled loop only if asked to.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT OPPERF_SANITIZE)
  file(GLOB interleaved_sources ops/*/cpu.cc ops/activation/leaky_relu.cc ops/activation/softmax_rows.cc)
  set_property(SOURCE ${interleaved_sources} APPEND PROPERTY COMPILE_OPTIONS -fschedule-insns -fsched-pressure)
endif()
# Calls inside the library stay inside it, even beside another library with the same names.
target_link_options(opperf_runtime PRIVATE -Wl,-Bsymbolic-functions)
include(CheckLinkerFlag)
set(page_per_file -T${PROJECT_SOURCE_DIR}/cmake/page_per_file.ld)
check_linker_flag(CXX ${page_per_file} OPPERF_LINKER_TAKES_SCRIPTS)
if(OPPERF_LINKER_TAKES_SCRIPTS)
  target_link_options(opperf_runtime PRIVATE ${page_per_file})
endif()

if(OPPERF_CUDA)
  include(cmake/cuda.cmake)
else()
  # A module from an earlier configuration would go stale, yet still be loaded.
  file(REMOVE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libopperf_cuda.so)
endif()

# A peer's process loads this library alone, so it must bring no OpenMP, oneDNN or BLAS.
file(GLOB worker_sources CONFIGURE_DEPENDS bench/worker/*.cc)
set(protocol_source ${PROJECT_SOURCE_DIR}/bench/worker/protocol.cc)
set(worker_units ${worker_sources})
list(REMOVE_ITEM worker_units ${protocol_source})
opperf_unite(worker_units ${worker_units})
add_library(opperf_worker SHARED ${worker_units} ${protocol_source})
target_link_libraries(opperf_worker PRIVATE benchmark::benchmark nlohmann_json::nlohmann_json)

# `opperf explain` preloads it. A compiler that knew malloc or memcpy would turn its own into calls of them.
add_library(opperf_counter SHARED bench/counter/counter.cc)
target_compile_options(opperf_counter PRIVATE -fno-builtin)
target_link_libraries(opperf_counter PRIVATE ${CMAKE_DL_LIBS})
target_link_options(opperf_counter PRIVATE -Wl,--as-needed)

file(GLOB reports_sources CONFIGURE_DEPENDS reports/*.cc)
opperf_embed_page(${PROJECT_BINARY_DIR}/page.cc)
opperf_unite(reports_sources ${reports_sources})
add_library(opperf_reports STATIC ${reports_sources} ${PROJECT_BINARY_DIR}/page.cc)
target_link_libraries(opperf_reports PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json)

file(GLOB_RECURSE bench_sources CONFIGURE_DEPENDS bench/*.cc)
list(REMOVE_ITEM bench_sources ${worker_sources} ${PROJECT_SOURCE_DIR}/bench/counter/counter.cc)
opperf_embed_configs(${PROJECT_BINARY_DIR}/configs.cc)
opperf_take_simd(probe_sources bench_sources)
if(OPPERF_SANITIZE)
  # These loops measure the machine. Slowed down, they would make a library's honest kernel seem impossibly fast.
  set_property(SOURCE ${probe_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all -O3)
endif()
opperf_unite(bench_sources ${bench_sources})
add_library(opperf_bench STATIC ${bench_sources} ${probe_sources} ${PROJECT_BINARY_DIR}/configs.cc)
target_link_libraries(opperf_bench
  PUBLIC opperf_runtime opperf_worker opperf_reports
  PRIVATE opperf_kernel_libraries nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
add_dependencies(opperf_bench opperf_counter)

file(GLOB tools_sources CONFIGURE_DEPENDS tools/cli/*.cc)
list(REMOVE_ITEM tools_sources ${PROJECT_SOURCE_DIR}/tools/cli/main.cc)
opperf_unite(tools_sources ${tools_sources})
add_library(opperf_tools STATIC ${tools_sources})
target_link_libraries(opperf_tools PUBLIC opperf_bench PRIVATE CLI11::CLI11)

target_compile_definitions(opperf_bench PUBLIC
  OPPERF_VERSION="${PROJECT_VERSION}" OPPERF_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")

# What runs no kernel is optimized less, which shortens the build. Reports and verdicts must still handle large runs.
opperf_optimize(-O2 "runtime-(c_api|graph|packed)|bench-machine" ${runtime_sources} ${bench_sources})
opperf_optimize(-O1 "reports|protocol|bench-verdict" ${reports_sources} ${protocol_source} ${bench_sources})
opperf_optimize(-Og "tools-cli|bench-(explain|history|measure|problem)" ${tools_sources} ${bench_sources})

add_executable(opperf tools/cli/main.cc)
target_link_libraries(opperf PRIVATE opperf_tools)
if(OPPERF_CUDA)
  add_dependencies(opperf opperf_cuda)
endif()

include(cmake/install.cmake)

if(OPPERF_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
  add_subdirectory(examples)
endif()
