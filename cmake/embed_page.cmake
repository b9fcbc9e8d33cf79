# Writes a source file that holds the HTML report's style and script.
function(opperf_embed_page output)
  set(folder ${PROJECT_SOURCE_DIR}/reports/html)
  file(READ ${folder}/page.css style)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/page.css)
  set(script "")
  # Each uses only those before it.
  foreach(name text chart table plots sweeps listings lineup summary profile causes page)
    file(READ ${folder}/${name}.js text)
    string(APPEND script "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${name}.js)
  endforeach()
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "reports/html.h"

const std::string_view opperf::reports::kPageStyle = R"page(@style@)page";
const std::string_view opperf::reports::kPageScript = R"page(@script@)page";
]])
endfunction()
