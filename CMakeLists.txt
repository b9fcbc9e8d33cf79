cmake_minimum_required(VERSION 3.25)
project(opperf VERSION 0.1.0 LANGUAGES C CXX)

option(OPPERF_CUDA "Build the CUDA module" OFF)
option(OPPERF_TESTS "Build the tests and the benchmarks" ON)
set(OPPERF_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)

# Sources are found by folder, so that a new operator needs no edit outside its family.
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS runtime/*.cc ops/*.cc)
add_library(opperf_runtime SHARED ${runtime_sources})
set_target_properties(opperf_runtime PROPERTIES OUTPUT_NAME opperf)
target_link_libraries(opperf_runtime
  PUBLIC Threads::Threads
  PRIVATE opperf_kernel_libraries ${CMAKE_DL_LIBS})
# Calls inside the library stay inside it, even beside another library with the same names.
target_link_options(opperf_runtime PRIVATE -Wl,-Bsymbolic-functions)

if(OPPERF_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
