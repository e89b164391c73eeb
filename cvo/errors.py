"""The errors that end a command with a message and an exit code, never a traceback."""


class CvoError(Exception):
    """The command ran and did not complete."""

    exit_code = 1

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__(message)
        self.advice = advice


class UsageError(CvoError):
    """Bad arguments, a bad payload or no cluster. Nothing was written."""

    exit_code = 2


class RefusedError(CvoError):
    """A precondition failed, or another writer is live. No manifest was applied."""

    exit_code = 3
