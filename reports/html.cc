#include "reports/html.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "reports/escape.h"
#include "reports/html_views.h"
#include "reports/json.h"
#include "reports/lineup.h"

namespace opperf::reports {
namespace {

/// Earlier runs give only these points, so that a long history stays small.
std::string trends_of(Runs runs, const std::vector<const Run*>& by_age) {
  std::map<std::pair<std::string, bool>, std::vector<std::string>> series;
  for (const Figure& figure : figures_of(runs)) {
    const auto age = std::find(by_age.begin(), by_age.end(), &figure.run) - by_age.begin();
    const std::string interval =
        figure.interval ? fmt::format(",{:.6g}", fmt::join(*figure.interval, ",")) : "";
    series[{figure.name, figure.is_ratio}].push_back(
        fmt::format("[{},{:.6g}{}]", age, figure.value, interval));
  }
  std::string text;
  for (const auto& [key, points] : series) {
    if (points.size() < 2) continue;
    text += fmt::format(R"({}{{"name":{},"is_ratio":{},"points":[{}]}})", text.empty() ? "" : ",\n",
                        json_quoted(key.first), key.second, fmt::join(points, ","));
  }
  return text;
}

/// In JSON a `<` can only be in a string, where it might otherwise end the script element.
std::string safe_in_script(std::string_view json) {
  std::string text;
  text.reserve(json.size());
  for (const char c : json) c == '<' ? text += "\\u003c" : text += c;
  return text;
}

}  // namespace

std::string to_html(Runs runs) {
  std::vector<const Run*> by_age;
  for (const Run& run : runs) by_age.push_back(&run);
  std::stable_sort(by_age.begin(), by_age.end(),
                   [](const Run* a, const Run* b) { return a->started < b->started; });
  const Run newest = without_idle_passes(*by_age.back());
  std::string history;
  for (const Run* run : by_age) history += (history.empty() ? "" : ",\n") + header_to_json(*run);
  const std::string data = fmt::format(
      "{{\"run\":{},\"views\":{},\n\"history\":[{}],\n\"trends\":[{}]}}", to_json(newest),
      views_to_json(newest), history, runs.size() > 1 ? trends_of(runs, by_age) : "");
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title>
<style>
{}</style>
</head>
<body>
<noscript><p>{}. The tables and plots need JavaScript.</p></noscript>
<script type="application/json" id="data">{}</script>
<script>
"use strict";
{}</script>
</body>
</html>
)",
      xml_escaped(newest.label.value_or("opperf " + newest.command)), kPageStyle,
      xml_escaped(newest.decision ? newest.decision->summary : summarise(newest.results)),
      safe_in_script(data), kPageScript);
}

}  // namespace opperf::reports
