"""How a request can fail."""

from cvo.errors import CvoError
from cvo.objects import Json, dig, mappings


class KubeError(Exception):
    """A request did not succeed."""

    @property
    def transient(self) -> bool:
        """Whether the moment was bad, rather than the request."""
        return False


class UnreachableError(KubeError):
    """No answer came: the connection failed, broke or timed out."""

    @property
    def transient(self) -> bool:
        return True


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

    @property
    def reason(self) -> str:
        return str(self.status.get("reason") or "")

    @property
    def causes(self) -> list[Json]:
        return mappings(self.status, "details", "causes")

    @property
    def transient(self) -> bool:
        # 410: a list or watch has outlived the server's memory, and must begin again.
        return self.code >= 500 or self.code in (410, 429) or self.reason == "Conflict"

    @property
    def missing_namespace(self) -> str | None:
        if self.code == 404 and dig(self.status, "details", "kind") == "namespaces":
            return str(dig(self.status, "details", "name"))
        return None


def first_cause(error: BaseException) -> BaseException:
    """The error behind any task groups, in the form in which a user should meet it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return CvoError(f"the cluster refused a request: {error}") if isinstance(error, KubeError) else error
