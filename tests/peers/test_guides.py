"""Each guide works in an empty folder, and its commands print what it shows."""

import sys

import pytest

from manual_runs import ROOT, Script, check, follow, run

GUIDES = sorted(ROOT.glob("docs/guides/*.md"))


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_can_be_followed(guide, tmp_path, tmp_path_factory):
    # These stand for the two environments that the guide to upgrades makes with pip.
    if guide.stem == "qualify-an-upgrade":
        for name in ("old", "new"):
            (tmp_path / name).symlink_to(sys.prefix)
    follow(guide, tmp_path, tmp_path_factory.mktemp("home"))


def test_there_are_guides():
    assert len(GUIDES) >= 5


def test_shown_output_may_lack_columns_and_have_other_times():
    check(Script([], None, "relu  943 us  passed\n"), "case  time\nrelu  !1.2 ms  L3  passed\n")


@pytest.mark.parametrize(
    "script",
    [
        Script([], None, "relu  FAILED\n"),
        Script([], None, "passed  relu\n"),
        Script([], ["FAILED"], "relu  FAILED\n"),
        Script([], ["passed"], "relu  FAILED\n"),
    ],
)
def test_output_that_has_drifted_is_noticed(script):
    with pytest.raises(AssertionError):
        check(script, "relu  943 us  passed\n")


def test_another_exit_code_is_noticed(tmp_path):
    with pytest.raises(AssertionError):
        run(Script(["true  # exits with 3"], None), tmp_path, None)
