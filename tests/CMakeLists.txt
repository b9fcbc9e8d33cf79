find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
opperf_unite(support_sources ${support_sources})
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC opperf_runtime opperf_kernel_libraries GTest::gtest_main)
target_compile_options(test_support PRIVATE -O1)

# The errors of hundreds of millions of values are measured here.
set(optimized_source ${CMAKE_CURRENT_SOURCE_DIR}/ops/accuracy_test.cc)
set_source_files_properties(${optimized_source} PROPERTIES COMPILE_OPTIONS -O2)

# One program per folder: `ninja ops_tests && tests/ops_tests`.
function(opperf_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cc)
  list(REMOVE_ITEM sources ${optimized_source})
  opperf_unite(sources ${sources})
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support ${ARGN})
  target_compile_options(${folder}_tests PRIVATE -O0)
  set_target_properties(${folder}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 1800)
endfunction()

opperf_tests(runtime ${CMAKE_DL_LIBS})
target_compile_definitions(runtime_tests PRIVATE OPPERF_EXAMPLE_MODULE="$<TARGET_FILE:scale_module>")
add_dependencies(runtime_tests scale_module)
opperf_tests(ops opperf_bench)
target_sources(ops_tests PRIVATE ${optimized_source})
opperf_tests(reports opperf_reports)
opperf_tests(bench opperf_bench)
target_compile_definitions(bench_tests PRIVATE OPPERF_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
opperf_tests(tools nlohmann_json::nlohmann_json opperf_reports)

# The tests of the GPU are skipped without one. With the CUDA module they also run on a simulated one,
# and so do those of the operators.
opperf_tests(gpu opperf_reports)
target_compile_definitions(gpu_tests PRIVATE OPPERF_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
add_dependencies(gpu_tests opperf)
if(OPPERF_CUDA)
  add_subdirectory(simulator)
  add_dependencies(gpu_tests opperf_simulated)
  foreach(program gpu ops)
    add_test(NAME Simulated.${program} COMMAND ${program}_tests --gtest_brief=1)
    set_tests_properties(Simulated.${program} PROPERTIES TIMEOUT 1800 ENVIRONMENT
      "OPPERF_TEST_DEVICE=gpu;OPPERF_GPU_POOL=off;OPPERF_CUDA_MODULE=$<TARGET_FILE:opperf_simulated>")
  endforeach()
endif()

# The command line, with operators added that misbehave in every way that the harness must catch.
add_executable(opperf_faulty
  tools/faulty_operators.cc tools/unusual_operators.cc tools/gpu_operators.cc
  ${PROJECT_SOURCE_DIR}/tools/cli/main.cc)
target_link_libraries(opperf_faulty PRIVATE opperf_tools)
target_compile_options(opperf_faulty PRIVATE -O1)
set_target_properties(opperf_faulty PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(tools_tests opperf opperf_faulty)
add_dependencies(gpu_tests opperf_faulty)
target_compile_definitions(tools_tests PRIVATE OPPERF_DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")

foreach(plugin misbehaving declaring)
  add_library(${plugin}_plugin MODULE plugins/${plugin}.cc)
  target_link_libraries(${plugin}_plugin PRIVATE dlpack::dlpack Threads::Threads)
  target_compile_options(${plugin}_plugin PRIVATE -O1)
endforeach()
add_dependencies(tools_tests misbehaving_plugin declaring_plugin declared_plugin softmax_plugin)
add_dependencies(bench_tests declaring_plugin)
