cmake_minimum_required(VERSION 3.25)
project(opperf VERSION 0.1.0 LANGUAGES C CXX)

option(OPPERF_CUDA "Build the CUDA module" OFF)
option(OPPERF_TESTS "Build the tests and the benchmarks" ON)
set(OPPERF_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/embed_configs.cmake)
include(cmake/embed_page.cmake)

# Sources are found by folder, so that a new operator needs no edit outside its family.
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS runtime/*.cc ops/*.cc)
add_library(opperf_runtime SHARED ${runtime_sources})
set_target_properties(opperf_runtime PROPERTIES OUTPUT_NAME opperf)
target_link_libraries(opperf_runtime
  PUBLIC Threads::Threads dlpack::dlpack
  PRIVATE opperf_kernel_libraries PkgConfig::lapacke nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# On x86, GCC interleaves the independent vectors of an unrolled loop only if asked to.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT OPPERF_SANITIZE)
  file(GLOB interleaved_sources ops/*/cpu.cc ops/activation/leaky_relu.cc ops/activation/softmax_rows.cc)
  set_source_files_properties(${interleaved_sources} PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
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
add_library(opperf_worker SHARED ${worker_sources})
target_link_libraries(opperf_worker PRIVATE benchmark::benchmark nlohmann_json::nlohmann_json)

# `opperf explain` preloads it. A compiler that knew malloc or memcpy would turn its own into calls of them.
add_library(opperf_counter SHARED bench/counter/counter.cc)
target_compile_options(opperf_counter PRIVATE -fno-builtin)
target_link_libraries(opperf_counter PRIVATE ${CMAKE_DL_LIBS})
target_link_options(opperf_counter PRIVATE -Wl,--as-needed)

file(GLOB reports_sources CONFIGURE_DEPENDS reports/*.cc)
opperf_embed_page(${PROJECT_BINARY_DIR}/page.cc)
add_library(opperf_reports STATIC ${reports_sources} ${PROJECT_BINARY_DIR}/page.cc)
target_link_libraries(opperf_reports PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json)

file(GLOB_RECURSE bench_sources CONFIGURE_DEPENDS bench/*.cc)
list(REMOVE_ITEM bench_sources ${worker_sources} ${PROJECT_SOURCE_DIR}/bench/counter/counter.cc)
opperf_embed_configs(${PROJECT_BINARY_DIR}/configs.cc)
add_library(opperf_bench STATIC ${bench_sources} ${PROJECT_BINARY_DIR}/configs.cc)
target_link_libraries(opperf_bench
  PUBLIC opperf_runtime opperf_worker opperf_reports
  PRIVATE opperf_kernel_libraries nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
add_dependencies(opperf_bench opperf_counter)

file(GLOB tools_sources CONFIGURE_DEPENDS tools/cli/*.cc)
list(REMOVE_ITEM tools_sources ${PROJECT_SOURCE_DIR}/tools/cli/main.cc)
add_library(opperf_tools STATIC ${tools_sources})
target_link_libraries(opperf_tools PUBLIC opperf_bench PRIVATE CLI11::CLI11)

set_source_files_properties(bench/machine/machine.cc tools/cli/command_line.cc PROPERTIES COMPILE_DEFINITIONS
  "OPPERF_VERSION=\"${PROJECT_VERSION}\";OPPERF_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
# Their speed matters less than the time that they take to compile.
file(GLOB cause_sources bench/explain/*.cc bench/history/*.cc)
set_source_files_properties(
  ${cause_sources} ${reports_sources} ${tools_sources} bench/worker/protocol.cc bench/problem/suite_file.cc
  bench/problem/json_reading.cc bench/verdict/policy_file.cc bench/problem/model.cc bench/measure/graph_run.cc
  bench/problem/planned_graph.cc bench/problem/problem_case.cc bench/problem/problem_list.cc
  PROPERTIES COMPILE_OPTIONS -O1)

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
