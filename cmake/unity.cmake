# opperf_unite(VARIABLE SOURCE...) sets the variable to one generated source for each folder, which includes that
# folder's sources. Parsing the same headers and instantiating the same templates in each file would more than double
# the time of a build. So a name must be unique in its folder, even in an anonymous namespace.
#
# CMake's own unity builds cannot give one folder its own options. They also name their files otherwise, and clang's
# static analyzer looks into the included sources only if the name has "UnifiedSource" in it.
function(opperf_unite variable)
  set(result "")
  set(groups "")
  foreach(source IN LISTS ARGN)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
    cmake_path(GET name PARENT_PATH folder)
    cmake_path(GET name EXTENSION extension)
    string(REPLACE / - group UnifiedSource-${folder}${extension})
    list(APPEND groups ${group})
    string(APPEND text_${group} "#include \"${name}\"  // NOLINT(bugprone-suspicious-include)\n")
  endforeach()
  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/unity/${group} CONTENT "${text_${group}}")
    list(APPEND result ${PROJECT_BINARY_DIR}/unity/${group})
  endforeach()
  set(${variable} ${result} PARENT_SCOPE)
endfunction()

# opperf_optimize(LEVEL REGEX SOURCE...) compiles those of the sources whose file name matches at that level.
function(opperf_optimize level regex)
  # Sanitized builds use -O1, and GCC 12 crashes on the C API if they go higher.
  if(OPPERF_SANITIZE AND level STREQUAL -O2)
    return()
  endif()
  list(FILTER ARGN INCLUDE REGEX "(${regex})[^/]*$")
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS ${level})
endfunction()
