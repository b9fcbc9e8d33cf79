# The installed tree can be moved: its parts find one another by relative paths. So the folders are
# fixed, and not those of GNUInstallDirs.
set(installed_targets opperf opperf_runtime opperf_worker opperf_counter)
if(OPPERF_CUDA)
  list(APPEND installed_targets opperf_cuda)
endif()
# The folders of outside libraries are kept. Otherwise Debian's alternatives could bring another OpenBLAS
# than the OpenMP one, and a conda environment's libraries would not be found.
set_target_properties(${installed_targets} PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH ON)
if(SKBUILD AND OPPERF_CUDA)
  # Where pip puts NVIDIA's wheels.
  set_property(TARGET opperf_cuda APPEND PROPERTY INSTALL_RPATH $ORIGIN/../../nvidia/cu13/lib $ORIGIN/../../nvidia/cudnn/lib)
endif()
install(TARGETS ${installed_targets} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)

install(DIRECTORY include/opperf DESTINATION include)
include(CMakePackageConfigHelpers)
configure_package_config_file(cmake/opperf-config.cmake.in opperf-config.cmake
  INSTALL_DESTINATION lib/cmake/opperf)
write_basic_package_version_file(opperf-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/opperf-config.cmake ${PROJECT_BINARY_DIR}/opperf-config-version.cmake
  DESTINATION lib/cmake/opperf)

install(FILES tools/completion.bash DESTINATION share/bash-completion/completions RENAME opperf)

# pip's back end defines SKBUILD. It adds the Python code itself, and puts the above inside the package.
if(SKBUILD)
  return()
endif()

install(DIRECTORY python/opperf python/opperf_import python/opperf_peer DESTINATION share/opperf/python
  PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs examples DESTINATION share/doc/opperf PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/opperf)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The opperf developers" CACHE STRING "The maintainer that the .deb names")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Benchmarks tensor operators and checks their results")
set(CPACK_PACKAGE_DESCRIPTION
  "Times the forward and backward passes of its own kernels or yours, checks\nthem against a float64 reference, and fails a build that got slower.")
set(CPACK_PACKAGE_FILE_NAME opperf-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, python3 (>= 3.10), python3-numpy")
include(CPack)
