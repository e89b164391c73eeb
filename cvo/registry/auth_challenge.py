"""Answers a registry's challenge, with a password or with a token from the service that it names."""

import io
import re
from collections.abc import Iterable
from urllib.parse import urlencode

from cvo.net import http
from cvo.redact import Redactor
from cvo.registry import credentials
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError
from cvo.registry.manifests import read_object
from cvo.registry.references import Reference
from cvo.registry.transport import RegistryTransport, TransientError

_PART = re.compile(r'([\w-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')
_MAX_RESPONSE_SIZE = 2**20


def read_challenges(headers: Iterable[str]) -> dict[str, dict[str, str]]:
    """Each WWW-Authenticate scheme, and its parameters."""
    challenges: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] = {}
    for part in _PART.finditer(", ".join(headers)):
        if part.lastindex == 1:
            parameters = challenges[part[1].lower()] = {}
        else:
            parameters[part[1].lower()] = part[3] or re.sub(r"\\(.)", r"\1", part[2] or "")
    return challenges


class RegistryLogin:
    def __init__(self, transport: RegistryTransport, access: RegistryAccess, reference: Reference) -> None:
        self._transport = transport
        self._access = access
        self._reference = reference
        self._search: credentials.CredentialSearch | None = None
        self._secrets: set[str] = set()
        self.authorization = ""

    async def answer(self, headers: Iterable[str], scopes: list[str]) -> None:
        challenges = read_challenges(headers)
        self._search = self._search or await credentials.find(self._access, self._reference)
        if found := self._search.found:
            self._secrets |= {found.password, found.refresh_token, found.basic.removeprefix("Basic ")}
        if "bearer" in challenges:
            token = await self._token(challenges["bearer"], scopes, found)
            self._secrets.add(token)
            self.authorization = f"Bearer {token}"
        elif found and "basic" in challenges:
            self.authorization = found.basic
        else:
            raise self.access_denied("")

    def access_denied(self, detail: str) -> RegistryError:
        host, search = self._reference.registry, self._search
        if search is None:
            problem = f"{host} denies access, and does not ask for credentials"
        elif search.found:
            problem = f"{host} denies access with the credentials given by {search.origin}"
        else:
            problem = f"{host} denies access, and there are no credentials for it"
        if detail:
            problem += f": {detail}"
        # A login would meet the same helper, file or entry, and fail too.
        first = "Repair or remove that helper, file or entry." if self.problems else "Check the image's name."
        return RegistryError(problem + self.problems, f"{first} {self._access.login_advice}")

    @property
    def problems(self) -> str:
        """What went wrong in the search for credentials, to add to a message."""
        return "".join(f"; {problem}" for problem in self._search.problems) if self._search else ""

    def masked(self, text: str) -> str:
        """A server may quote what it was sent."""
        redactor = Redactor()
        redactor.add(self._secrets)
        return redactor.text(text)

    async def _token(
        self, challenge: dict[str, str], scopes: list[str], found: credentials.RegistryCredentials | None
    ) -> str:
        if not challenge.get("realm"):
            raise RegistryError("the registry asks for a token, and names no service that issues one")
        url = self._transport.resolve_location(challenge["realm"], self._transport.root)
        fields = [("service", challenge["service"])] if challenge.get("service") else []
        # A registry behind a proxy may know the repository by another name.
        resources = {scope.rpartition(":")[0] for scope in scopes}
        demanded = challenge.get("scope", "").split()
        scopes = scopes + [scope for scope in demanded if scope.rpartition(":")[0] not in resources]
        if found and found.refresh_token:
            fields += [("scope", " ".join(scopes)), ("client_id", "cvo"), ("grant_type", "refresh_token")]
            form = urlencode([*fields, ("refresh_token", found.refresh_token)], errors="replace")
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            request = self._transport.request("POST", url, "", headers, io.BytesIO(form.encode()))
        else:
            if found and found.user:
                fields.append(("account", found.user))
            url = url.extend_query([*fields, *(("scope", scope) for scope in scopes)])
            request = self._transport.request("GET", url, found.basic if found else "")
        async with request as reply:
            status = reply.response.status
            if status in (400, 401, 403):
                raise self.access_denied(f"its token service answered {status}")
            if status != 200:
                error = TransientError if status == 429 or status >= 500 else RegistryError
                raise error(f"the token service {url.origin()} answered {status}")
            content = await http.read_at_most(reply.response, _MAX_RESPONSE_SIZE)
        answer = read_object(content, "the token service's answer")
        token = answer.get("token") or answer.get("access_token")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            raise RegistryError("the token service's answer holds no token")
        return token
