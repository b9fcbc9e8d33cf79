"""The README's commands work as they are written, and print what it shows."""

from side_runs import PROGRAM

from manual_runs import ROOT, follow


def test_the_readme_can_be_followed(tmp_path, tmp_path_factory):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/opperf").symlink_to(PROGRAM)
    follow(ROOT / "README.md", tmp_path, tmp_path_factory.mktemp("home"))
