#include "reports/means.h"

#include <cmath>

#include "reports/units.h"

namespace opperf::reports {

void GeometricMean::add(const Comparison& comparison) {
  const double ratio = comparison.ratio.value_or(0);
  if (ratio <= 0) return;
  logs_ += std::log(ratio);
  ++count_;
}

std::string GeometricMean::text() const {
  return count_ > 0 ? ratio_text(std::exp(logs_ / count_)) : "-";
}

std::optional<Listing> means_listing(std::string title,
                                     const std::vector<const Comparison*>& comparisons) {
  struct Means {
    GeometricMean forward, backward, both;
  };
  std::map<std::string, Means> by_category;
  Means overall;
  for (const Comparison* comparison : comparisons) {
    for (Means* means : {&by_category[comparison->category], &overall}) {
      (comparison->pass == "backward" ? means->backward : means->forward).add(*comparison);
      means->both.add(*comparison);
    }
  }
  if (overall.both.count() == 0) return std::nullopt;
  const bool has_both = overall.forward.count() > 0 && overall.backward.count() > 0;
  Listing listing{std::move(title)};
  if (has_both) {
    listing.columns = {{"both", true}, {"forward", true}, {"backward", true}};
  } else {
    listing.columns = {{overall.forward.count() > 0 ? "forward" : "backward", true}};
  }
  listing.columns.insert(listing.columns.end(), {{"ratios", true}, {"category"}});
  const auto add = [&](const std::string& name, const Means& means) {
    if (means.both.count() == 0) return;
    std::vector<std::string>& cells = listing.entries.emplace_back().cells;
    cells.push_back(means.both.text());
    if (has_both) cells.insert(cells.end(), {means.forward.text(), means.backward.text()});
    cells.insert(cells.end(), {std::to_string(means.both.count()), name});
  };
  for (const auto& [category, means] : by_category)
    add(category.empty() ? "(none)" : category, means);
  add("overall", overall);
  return listing;
}

}  // namespace opperf::reports
