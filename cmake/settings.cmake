if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this sloppiness, ccache passes over whatever uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

include_directories(${PROJECT_SOURCE_DIR})

# Never -march=native or -ffast-math: a build must run, and be right, on any machine.
set(opperf_cxx_flags
  -Wall -Wextra -Wno-missing-field-initializers -Wno-psabi
  # GCC takes a source that another includes (see unity.cmake) for a header.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
  # Collecting GCC's garbage less often saves a tenth of its time.
  $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=600000>
  # Without these, relinking alone can change the speed of a loop by tens of percent.
  -falign-functions=64 -falign-loops=64
  # Integer tensors wrap on overflow.
  -fwrapv
  -fno-math-errno -fno-semantic-interposition)
if(OPPERF_SANITIZE)
  list(APPEND opperf_cxx_flags -fsanitize=${OPPERF_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=${OPPERF_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${opperf_cxx_flags}>")
