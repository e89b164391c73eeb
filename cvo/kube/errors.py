"""How a request can fail."""

from collections.abc import Iterator
from contextlib import contextmanager

from cvo.errors import CvoError, UsageError
from cvo.objects import Json, dig, mappings


class KubeError(Exception):
    """A request did not succeed."""

    transient = False
    """Whether the moment was bad, rather than the request."""


class UnreachableError(KubeError):
    """No answer came: the connection failed, broke or timed out."""

    transient = True


class NotServedError(KubeError):
    def __init__(self, api_version: str, kind: str) -> None:
        super().__init__(f'no matches for kind "{kind}" in version "{api_version}"')


class ApiError(KubeError):
    """The server answered with a failure. `status` is its Status object."""

    def __init__(self, code: int, status: Json, retry_after: float | None = None) -> None:
        super().__init__(str(status.get("message") or f"HTTP {code}"))
        self.code = code
        self.status = status
        self.retry_after = retry_after
        self.reason = str(status.get("reason") or "")
        self.causes = mappings(status, "details", "causes")
        # 410: a list or watch has outlived the server's memory, and must begin again.
        self.transient = code >= 500 or code in (410, 429) or self.reason == "Conflict"

    @property
    def missing_namespace(self) -> str | None:
        if self.code == 404 and dig(self.status, "details", "kind") == "namespaces":
            return str(dig(self.status, "details", "name"))
        return None


def first_error(error: BaseException) -> BaseException:
    """The error behind any task groups."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def first_cause(error: BaseException) -> BaseException:
    """The same, in the form in which a user should meet it."""
    error = first_error(error)
    return CvoError(f"the cluster refused a request: {error}") if isinstance(error, KubeError) else error


@contextmanager
def needing_rights(advice: str = "cvo needs cluster-admin rights.") -> Iterator[None]:
    """For the first requests of a command: a failure there means that nothing has been written."""
    try:
        yield
    except (KubeError, BaseExceptionGroup) as errors:
        if not isinstance(error := first_error(errors), KubeError):
            raise
        raise UsageError(f"cannot work in this cluster: {error}", advice) from None
