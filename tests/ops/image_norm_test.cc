#include "tests/support/examples.h"

namespace opperf::test {
namespace {

TEST(ImageNorm, GivesTheValuesOfMxnet) {
  expect_pinned_values({
      {"GroupNorm",
       {{{1, 4, 2}, {2}, {2}}, "num_groups=2"},
       {0.683271, -1.10558, -2.89442, -4.68327, -1.10976, -1.54882, -1.98788, 0.646462}},
      {"InstanceNorm",
       {{{1, 2, 3}, {2}, {2}}, ""},
       {0.447655, -2, -4.44765, 0.223827, -1, -2.22383}},
      {"L2Normalization",
       {{{1, 2, 3}}, "mode=channel eps=1"},
       {-0.816497, -0.408248, 0, 0.408248, 0.816497, 0.948683}},
      {"LRN",
       {{{1, 4, 1, 2}}, "nsize=3 alpha=2"},
       {-0.629905, -0.40536, 0, 0.187272, 0.258109, 0.485683, 0.516217, -0.338851}},
  });
}

TEST(ImageNorm, GradientsMatchDifferences) {
  expect_gradients_match_differences({
      {"GroupNorm", {{{2, 6, 3}}, "num_groups=3"}},
      {"InstanceNorm", {{{2, 3, 2, 3}}, ""}},
      {"L2Normalization", {{{3, 4}}, "eps=0.5"}},
      {"L2Normalization", {{{2, 3, 4}}, "mode=channel"}},
      {"L2Normalization", {{{2, 2, 2, 3}}, "mode=spatial"}},
      {"LRN", {{{2, 6, 1, 3}}, "nsize=3 alpha=2 beta=1.5"}},
  });
}

TEST(ImageNorm, TunedMatchesPlain) {
  expect_tuned_matches_plain({
      {"GroupNorm", {{{3, 12, 5, 7}}, "num_groups=4"}},
      {"GroupNorm", {{{1, 3, 12001}}, ""}},
      {"InstanceNorm", {{{5, 7, 33}}, ""}},
      {"L2Normalization", {{{9, 131}}, ""}},
      {"L2Normalization", {{{3, 7, 5, 9}}, "mode=channel"}},
      {"L2Normalization", {{{3, 7, 5}}, "mode=spatial"}},
      {"LRN", {{{3, 7, 17, 19}}, "nsize=5 alpha=3"}},
      {"LRN", {{{2, 3, 1, 5}}, "nsize=9 alpha=1 beta=0.2 knorm=0.5"}},
  });
}

TEST(ImageNorm, ErrorsNameTheCause) {
  expect_errors({
      {"GroupNorm", {{{2, 5, 3}}, "num_groups=2"}, "does not divide the 5 channels"},
      {"GroupNorm", {{{2, 4, 3}, {4}}, "num_groups=2"}, "gamma has shape 4"},
      {"InstanceNorm", {{{2, 3, 0}}, ""}, "no elements to normalise"},
      {"L2Normalization", {{{2, 3}}, "mode=channel"}, "3 or more axes"},
      {"LRN", {{{1, 2, 3, 3}}, "nsize=2"}, "must be odd"},
  });
}

}  // namespace
}  // namespace opperf::test
