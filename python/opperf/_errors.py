"""The package's exceptions."""


class OpperfError(RuntimeError):
    """An error of the runtime, or of a callback that it ran.

    The latter is also an instance of the built-in class that the callback raised, if it raised one.
    """

    kind = "Error"
    traceback = ""

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""


class UnsupportedError(OpperfError, NotImplementedError):
    """A valid request that there is no kernel for."""

    kind = "Unsupported"
