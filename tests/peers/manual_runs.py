"""Follows a page of the manual as its reader would: saves its files and runs its commands.

- A block whose paragraph ends in "`NAME`:" is the file NAME.
- An `sh` block holds commands. Each must exit with 0, or as its comment "# exits with N" says.
- A `text` block is output of the `sh` block before it, perhaps without some rows and columns. The
  words of each of its lines must stand, in that order, in one line of the real output. Numbers and
  units of time do not count.
- Where timing decides the verdict or the wording, the `sh` block follows a comment such as
  <!-- noisy; stable: "baseline: old", "ratio" -->. Then only those phrases must be in the output,
  and any of a gate's verdicts on speed is accepted in place of another.
"""

import dataclasses
import os
import pathlib
import re
import subprocess

from problem_runs import torch_python
from side_runs import PROGRAM

ROOT = pathlib.Path(__file__).parents[2]
BLOCK = re.compile(r"([^\n]*)\n+```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# These need the network or a build, and tools/test is what runs this file.
NOT_RUN = re.compile(r"\bpip install\b|-m venv\b|\btools/(test|wheel)\b")
GIVES_A_VERDICT = re.compile(r"opperf (gate|compare)\b")
SPEED_VERDICTS = (0, 1, 4)


@dataclasses.dataclass
class File:
    name: str
    text: str


@dataclasses.dataclass
class Script:
    commands: list[str]
    stable: list[str] | None
    shown: str = ""


def steps(page):
    found = []
    for before, language, text in BLOCK.findall(page.read_text()):
        if language == "sh":
            lines = text.replace("\\\n", "").splitlines()
            stable = re.findall(r'"(.*?)"', before) if before.startswith("<!-- noisy") else None
            found.append(Script([line for line in lines if not NOT_RUN.search(line)], stable))
        elif language == "text":
            found[-1].shown += text
        elif name := re.search(r"`([^`\s]+)`:$", before):
            found.append(File(name[1], text))
    return found


def words(line):
    return [word for word in re.findall(r"[A-Za-z_]{2,}", line) if word not in ("ns", "us", "ms")]


def is_excerpt(shown, printed):
    remaining = iter(words(printed))
    return all(word in remaining for word in words(shown))


def installed(home):
    """The variables of a shell in which the wheel and PyTorch are installed."""
    (home / "bin").mkdir()
    (home / "bin/opperf").symlink_to(PROGRAM)
    (home / "gitconfig").write_text("[user]\nname = Reader\nemail = reader@example.com\n")
    return os.environ | {
        "PATH": f"{home / 'bin'}:{pathlib.Path(torch_python()).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
        "GIT_CONFIG_GLOBAL": str(home / "gitconfig"),
        "XDG_CACHE_HOME": str(home / "cache"),
        "XDG_STATE_HOME": str(home / "state"),
    }


def run(script, folder, variables):
    printed = ""
    for command in script.commands:
        done = subprocess.run(
            ["bash", "-c", command], cwd=folder, env=variables, capture_output=True, text=True
        )
        stated = re.search(r"# exits with (\d+)", command)
        expected = int(stated[1]) if stated else 0
        may_flip = script.stable and GIVES_A_VERDICT.match(command) and expected in SPEED_VERDICTS
        accepted = SPEED_VERDICTS if may_flip else (expected,)
        assert done.returncode in accepted, f"{command}\n{done.stdout}{done.stderr}"
        printed += done.stdout
    return printed


def check(script, printed):
    if script.stable is None:
        for line in filter(words, script.shown.splitlines()):
            found = any(is_excerpt(line, real) for real in printed.splitlines())
            assert found, f"the page shows\n{line}\nbut the output is\n{printed}"
    for phrase in script.stable or []:
        assert phrase in script.shown, f"the page does not show {phrase!r}"
        assert phrase in printed, f"the page shows {phrase!r}, but the output is\n{printed}"


def follow(page, folder, home):
    """Works in `folder`, and keeps what stands for the installation in `home`."""
    variables = installed(home)
    found = steps(page)
    assert any(isinstance(step, Script) and step.commands and step.shown for step in found)
    for step in found:
        if isinstance(step, File):
            (folder / step.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / step.name).write_text(step.text)
        else:
            check(step, run(step, folder, variables))
