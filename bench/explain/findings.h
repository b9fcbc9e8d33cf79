// Says what differs between two sides that were watched. docs/causes.md has the rules.
#pragma once

#include "bench/explain/watch.h"
#include "bench/measure/schedule.h"

namespace opperf::bench {

/// Fills in the explanation's figures, and adds its findings.
void explain_sightings(const Both<Sighting>& sightings, const reports::Comparison& comparison,
                       reports::Explanation& explanation);

}  // namespace opperf::bench
