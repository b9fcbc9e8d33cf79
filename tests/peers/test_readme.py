"""The README's commands work as they are written."""

import os
import pathlib
import re
import subprocess

import pytest
from side_runs import PROGRAM

ROOT = pathlib.Path(__file__).parents[2]
BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
# tools/test is what runs this file.
COMMANDS = [line for line in "".join(BLOCKS).splitlines() if not line.startswith("tools/test")]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[1])
def test_a_command_works(tmp_path, command):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/opperf").symlink_to(PROGRAM)
    for folder in ("tests", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    path, is_gate = os.environ["PATH"], " gate " in command
    if "torch" in command:
        python = pathlib.Path(os.environ.get("OPPERF_TORCH_PYTHON", ""))
        if not python.is_file():
            pytest.skip("OPPERF_TORCH_PYTHON names no file; tools/peers sets it up")
        for name in ("old", "new"):
            (tmp_path / name).symlink_to(python.parents[1])
        path = f"{python.parent}:{path}"
        # Each pair of processes imports PyTorch anew, and a wide threshold needs the fewest.
        sizes = "--set B=4" if "--problem" in command else "--set data=64x64"
        command = command.partition("#")[0] + sizes + " --threshold 200" * is_gate
    done = subprocess.run(
        command,
        shell=True,
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    # A gate's verdict depends on the machine's noise, which no test may.
    assert done.returncode in ((0, 1, 4) if is_gate else (0,)), done.stderr
    written = [file.read_text() for file in tmp_path.iterdir() if file.is_file()]
    assert re.search("softmax|Convolution|add_norm", "".join([done.stdout, *written]))


def test_there_are_commands():
    assert len(COMMANDS) >= 6
