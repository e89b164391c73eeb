"""The errors that this package raises."""

from collections.abc import Iterator
from contextlib import contextmanager

from cvo.errors import CvoError
from cvo.text import one_line


class RegistryError(CvoError):
    """Its message is one bounded line with no credential in it, fit for a condition."""

    def __init__(self, message: str, advice: str = "") -> None:
        line = one_line(message)
        super().__init__(line if len(line) <= 1000 else f"{line[:997]}...", advice)


class NotFoundError(RegistryError):
    pass


@contextmanager
def failing_to(action: str) -> Iterator[None]:
    try:
        yield
    except RegistryError as error:
        raise RegistryError(f"cannot {action}: {error}", error.advice) from None
    except OSError as error:
        raise RegistryError(f"cannot {action}: {error}") from None
