"""The `opperf` command that pip installs, which becomes the program inside the package.

It must not load the runtime. That loads OpenMP, which under OMP_PROC_BIND pins the process to one
CPU, and the program would inherit the pinning.
"""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(os.path.dirname(__file__)), "opperf", "bin", "opperf")
    # Python ignores these, and the program would inherit that too.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, sys.argv)
    except OSError as error:
        print(f"opperf: cannot run {program}: {error.strerror}", file=sys.stderr)
        sys.exit(2)
