# Writes a source file that holds the files under configs/, so that the program needs no files beside it.
function(opperf_embed_configs output)
  file(GLOB_RECURSE configs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${configs})
  set(entries "")
  foreach(config IN LISTS configs)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/configs ${config})
    string(REGEX REPLACE "\\.json$" "" name ${name})
    file(READ ${config} text)
    string(APPEND entries "{\"${name}\", R\"json(${text})json\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "bench/problem/suite.h"

const std::map<std::string, std::string_view>& opperf::bench::built_in_configs() {
  static const std::map<std::string, std::string_view> configs = {
@entries@};
  return configs;
}
]])
endfunction()
