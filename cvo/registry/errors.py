"""The errors that this package raises."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cvo.errors import CvoError
from cvo.text import one_line

_MAX_LENGTH = 2000


class RegistryError(CvoError):
    """Its message is one bounded line with no credential in it, fit for a condition."""

    def __init__(self, message: str, advice: str = "") -> None:
        line = one_line(message)
        super().__init__(_shortened(line, _MAX_LENGTH), advice)


class NotFoundError(RegistryError):
    pass


class NoConnectionError(RegistryError):
    pass


def failed_everywhere(failures: Sequence[tuple[str, RegistryError]]) -> RegistryError:
    """One error for the places that were tried. Each has its share of the line, so that none is cut off."""
    share = (_MAX_LENGTH - 400) // len(failures)
    reasons = (_shortened(f"[{place}: {error}]", share) for place, error in failures)
    advice = dict.fromkeys(error.advice for _, error in failures if error.advice)
    return RegistryError(f"every place failed: {' '.join(reasons)}", " ".join(advice))


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


@contextmanager
def failing_to(action: str) -> Iterator[None]:
    try:
        yield
    except RegistryError as error:
        raise RegistryError(f"cannot {action}: {error}", error.advice) from None
    except OSError as error:
        raise RegistryError(f"cannot {action}: {error}") from None
