add_executable(kernel_targets kernel_targets.cc)
target_link_libraries(kernel_targets PRIVATE opperf_runtime opperf_worker opperf_kernel_libraries fmt::fmt)

add_executable(repeatability repeatability.cc)
target_link_libraries(repeatability PRIVATE opperf_reports opperf_worker)
add_dependencies(repeatability opperf)

# It opens the libraries itself: linking ours would put our functions in the place of MXNet's.
add_executable(call_overhead call_overhead.cc)
target_link_libraries(call_overhead PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
add_dependencies(call_overhead opperf_runtime)

# A side for gate_calibration.py and gpu_targets.py.
add_executable(opperf_planted planted_work.cc known_duration.cc ${PROJECT_SOURCE_DIR}/tools/cli/main.cc)
target_link_libraries(opperf_planted PRIVATE opperf_tools)

add_executable(gate_resampling gate_resampling.cc)
target_link_libraries(gate_resampling PRIVATE opperf_bench)
