# The CUDA module, linked with a simulated GPU. docs/gpu.md says what that tests.
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
file(GLOB simulator_sources CONFIGURE_DEPENDS *.cc)
opperf_unite(simulator_sources ${simulator_sources})
add_library(simulator OBJECT ${simulator_sources})
target_include_directories(simulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_link_libraries(simulator PUBLIC
  opperf_runtime PkgConfig::zstd PkgConfig::openblas PkgConfig::lapacke ${CMAKE_DL_LIBS})
# Instructions choose their rounding, and none is fused with another.
target_compile_options(simulator PRIVATE -O2 -frounding-math -ffp-contract=off)

add_library(opperf_simulated MODULE $<TARGET_OBJECTS:opperf_cuda_objects>)
target_link_libraries(opperf_simulated PRIVATE simulator)
target_link_options(opperf_simulated PRIVATE -Wl,--no-undefined,-Bsymbolic-functions)

add_executable(simulator_tests simulator_test.cu)
target_link_libraries(simulator_tests PRIVATE simulator GTest::gtest_main)
add_test(NAME Simulated.simulator COMMAND simulator_tests --gtest_brief=1)

set_target_properties(opperf_simulated simulator_tests PROPERTIES
  CUDA_RUNTIME_LIBRARY None LINKER_LANGUAGE CXX
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
