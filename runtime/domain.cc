#include "runtime/domain.h"

#include "runtime/text.h"

namespace opperf {

std::string to_text(const Domain& domain) {
  std::string text;
  switch (domain.kind) {
    case Domain::Kind::normal:
      text = "standard normal";
      break;
    case Domain::Kind::uniform:
      text = cat("uniform in (", domain.low, ", ", domain.high, ")");
      break;
    case Domain::Kind::nonzero:
      text = cat("magnitude in (", domain.low, ", ", domain.high, "), either sign");
      break;
    case Domain::Kind::integers:
      text = cat("whole numbers from ", domain.low, " to ", domain.high);
      break;
  }
  if (domain.zero_share > 0) text += cat(", ", domain.zero_share * 100, "% zeros");
  if (domain.nan_share > 0) text += cat(", ", domain.nan_share * 100, "% NaN");
  return text;
}

}  // namespace opperf
