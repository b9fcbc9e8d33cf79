"""The steps of action.yml, on a tiny repository and with a stand-in for `gh`."""

import json
import os
import pathlib
import subprocess
import sys

import pytest
from side_runs import PROGRAM

SCRIPT = pathlib.Path(__file__).parents[2] / "tools" / "github-action"
MARKER = "<!-- opperf gate: mine -->"
KERNEL = "import numpy\n\ndef relu(data):\n    return numpy.maximum(data, {floor})\n"
GH = """#!/bin/sh
case $2 in
  --paginate) cat "$HOME/pages" ;;
  *) { echo "$4 $5"; cat; } >"$HOME/sent" ;;
esac
"""


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.check_output([*command, *arguments], text=True).strip()


def commit(folder, floor):
    (folder / "kernels.py").write_text(KERNEL.format(floor=floor))
    git(folder, "add", ".")
    git(folder, "commit", "-q", "--allow-empty", "-m", "a step")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    git(tmp_path, "init", "-q", folder)
    commit(folder, 0)
    return folder


def step(name, project, **variables):
    home = project.parent
    environment = {
        **os.environ,
        "HOME": home,
        "XDG_CACHE_HOME": home / "cache",
        "PATH": f"{home}:{pathlib.Path(sys.executable).parent}:{os.environ['PATH']}",
        "OPPERF_PROGRAM": PROGRAM,
        "RUNNER_TEMP": home,
        "RUNNER_ARCH": "X64",
        "GITHUB_OUTPUT": home / "output",
        "GITHUB_STEP_SUMMARY": home / "summary",
        "GITHUB_REPOSITORY": "team/kernels",
        "GITHUB_SHA": git(project, "rev-parse", "HEAD"),
        "GATE_ARTIFACT": "kernels.py",
        "GATE_BUILD": "true",
        "GATE_BASELINE": "",
        "GATE_ARGUMENTS": "'relu(data=64)/float32' --threads 1\n"
        "--threshold 10000 --on-inconclusive warn",
        **variables,
    }
    return subprocess.run(
        [SCRIPT, name], cwd=project, env=environment, capture_output=True, text=True
    )


def outputs(project):
    return dict(line.split("=", 1) for line in (project.parent / "output").read_text().splitlines())


@pytest.mark.parametrize(("floor", "code"), [(0, "0"), (1, "3")])
def test_a_gate_is_reported_before_its_verdict_counts(project, floor, code):
    commit(project, floor)
    done = step("gate", project)
    assert done.returncode == 0, done.stderr
    assert outputs(project)["code"] == code
    folder = pathlib.Path(outputs(project)["folder"])
    assert {path.suffix for path in folder.iterdir()} == {".json", ".md", ".html", ".xml"}
    assert (project.parent / "summary").read_text() == (folder / "gate.md").read_text() != ""


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({}, "fetch-depth: 2"),
        ({"GITHUB_SHA": "0" * 40}, "not the pull request's merge commit"),
        ({"GATE_ARTIFACT": ""}, 'needs the input "artifact"'),
        ({"GATE_BASELINE": "HEAD", "GATE_ARGUMENTS": "relu 'exp"}, "unmatched quote"),
        ({"GATE_BASELINE": "HEAD", "GATE_BUILD": "false"}, "the build of the working tree failed"),
    ],
)
def test_a_gate_that_cannot_run_fails_and_says_why(project, variables, cause):
    done = step("gate", project, **variables)
    assert done.returncode == 2 and cause in done.stderr


def test_the_key_of_the_cache_is_the_same_each_time(project):
    assert [step("key", project).returncode for _ in range(2)] == [0, 0]
    first, second = (project.parent / "output").read_text().splitlines()
    assert first == second and first.startswith("key=opperf-X64-")


@pytest.mark.parametrize(
    ("author", "body", "sent"),
    [
        ("Bot", f"{MARKER}\n\nearlier", "PATCH repos/team/kernels/issues/comments/2"),
        ("Bot", "<!-- opperf gate: mine too -->", "POST repos/team/kernels/issues/7/comments"),
        ("User", MARKER, "POST repos/team/kernels/issues/7/comments"),
    ],
)
def test_a_comment_replaces_only_this_gates_own(project, author, body, sent):
    home = project.parent
    (home / "gh").write_text(GH)
    (home / "gh").chmod(0o755)
    (home / "gate.md").write_text("Passed\n")
    comments = [(1, "Bot", "Coverage"), (2, author, body), (3, "Bot", "Preview")]
    pages = [[{"id": id, "user": {"type": kind}, "body": text}] for id, kind, text in comments]
    (home / "pages").write_text("".join(map(json.dumps, pages)))
    done = step("comment", project, GATE_NAME="mine", GATE_FOLDER=home, PULL_REQUEST="7")
    assert done.returncode == 0, done.stderr
    assert (home / "sent").read_text() == f"{sent}\n{MARKER}\n\nPassed\n"
