"""Runs functions in another process, so that each peer has its own libraries and its own crashes."""

import os
import pickle
import subprocess
import sys
import traceback

from driver import Library, LibraryError


class Remote:
    """`remote(function, *args)` runs `function(library, *args)`, or without a library `function(*args)`.

    The function must be defined at the top level of a module.
    """

    def __init__(self, python=sys.executable, library=None):
        self.command = [python, __file__, *([library] if library else [])]
        self.process = None

    def __call__(self, function, *arguments):
        if self.process is None:
            pipe = subprocess.PIPE
            environment = {"OMP_WAIT_POLICY": "passive", **os.environ}
            self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, env=environment)
        pickle.dump((function, arguments), self.process.stdin)
        self.process.stdin.flush()
        try:
            error, result = pickle.load(self.process.stdout)
        except EOFError:
            raise RuntimeError(f"{self.command[-1]} ended with status {self.close()}") from None
        if error:
            raise error(result)
        return result

    def close(self):
        process, self.process = self.process, None
        if process is not None:
            process.communicate()
            return process.returncode


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    library = [Library(path) for path in sys.argv[1:]]
    while sys.stdin.buffer.peek(1):
        try:
            function, arguments = pickle.load(sys.stdin.buffer)
            reply = (None, function(*library, *arguments))
        except LibraryError as error:
            reply = (LibraryError, str(error))
        except Exception:
            reply = (RuntimeError, traceback.format_exc())
        pickle.dump(reply, replies)
        replies.flush()
    # MXNet can hang while it shuts down.
    os._exit(0)


if __name__ == "__main__":
    serve()
