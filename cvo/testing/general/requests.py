"""An operator's requests, as the API server's audit log has them."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from cvo.objects import Identity, Json, dig
from cvo.times import parse_timestamp

STOPPED = "stopped by a cvo test"
"""In the message of a write that the harness itself refused."""
AGAIN_AND_AGAIN = 3

_WRITES = ("create", "update", "patch", "delete", "deletecollection")
_ROUTINE = ("leases.coordination.k8s.io", "events", "events.events.k8s.io")
# These say that the moment was wrong, or that a client must use its fallback.
_RACES = (
    STOPPED,
    "sendInitialEvents",
    "because it is being terminated",
    "testing value",
    "the object has been modified",
)


@dataclass(frozen=True, slots=True)
class Request:
    time: float
    workload: str
    """`deployment/NS/NAME`, of the pod that sent it."""
    pod: str
    verb: str
    resource: str
    """As RBAC's messages have it: `deployments.apps`, or else the path."""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    code: int = 200
    message: str = ""
    stored: Json | None = None
    """The object as a write left it."""
    orphans: bool = False
    """It deletes an object, and keeps the object's dependents."""

    @classmethod
    def of(cls, event: Json, workload: str) -> "Request":
        target, url = event.get("objectRef") or {}, urlsplit(event["requestURI"])
        reply, options = event.get("responseObject"), parse_qs(url.query)
        is_dry_run = "dryRun" in options or dig(event, "requestObject", "dryRun")
        stored = reply if dig(reply, "metadata", "uid") and not is_dry_run else None
        return cls(
            parse_timestamp(event["stageTimestamp"]).timestamp(),
            workload,
            pod_of(event),
            event["verb"],
            ".".join(filter(None, (target.get("resource"), target.get("apiGroup")))) or url.path,
            target.get("subresource", ""),
            # The log gives a Namespace its own name as its namespace.
            "" if target.get("resource") == "namespaces" else target.get("namespace", ""),
            dig(stored, "metadata", "name") or target.get("name", ""),
            dig(event, "responseStatus", "code") or 200,
            dig(event, "responseStatus", "message") or "",
            stored,
            "Orphan"
            in (dig(event, "requestObject", "propagationPolicy"), *options.get("propagationPolicy", ())),
        )

    @property
    def target(self) -> tuple[str, ...]:
        return self.verb, self.resource, self.subresource, self.namespace, self.name

    @property
    def succeeded(self) -> bool:
        return self.code < 300

    @property
    def is_write(self) -> bool:
        return self.verb in _WRITES

    @property
    def is_routine(self) -> bool:
        """A healthy operator goes on writing these for ever."""
        return self.resource in _ROUTINE

    @property
    def is_lease(self) -> bool:
        return self.resource == _ROUTINE[0]

    @property
    def is_refused(self) -> bool:
        # An apply with a value of the wrong type is answered as if the server were at fault.
        is_invalid = self.code in (400, 422) or (self.code == 500 and "typed patch object" in self.message)
        return (self.code == 403 or is_invalid) and not any(race in self.message for race in _RACES)

    @property
    def created(self) -> Identity | None:
        return Identity.of(self.stored) if self.stored and self.code == 201 and not self.subresource else None

    def deletes(self, identity: Identity) -> bool:
        """The log has only a kind's plural, and most plurals differ from their kind only in the ending."""
        return (
            self.verb.startswith("delete")
            and self.succeeded
            and self.resource.startswith(identity.kind.lower()[:-1])
            and len(self.resource.partition(".")[0]) <= len(f"{identity.kind}es")
            and (self.namespace, self.name or identity.name) == (identity.namespace, identity.name)
        )

    @property
    def full_resource(self) -> str:
        return "/".join(filter(None, (self.resource, self.subresource)))

    @property
    def action(self) -> str:
        place = "/".join(filter(None, (self.namespace, self.name)))
        return " ".join(filter(None, (self.verb, self.full_resource, place)))

    def __str__(self) -> str:
        answer = f"{self.code} {self.message}".strip()
        return f"{time.strftime('%H:%M:%S', time.gmtime(self.time))} pod {self.pod}: {self.action}: {answer}"


def pod_of(event: Json) -> str:
    """`NS/NAME` of the pod to which the request's token is bound, or nothing."""
    names = dig(event, "user", "extra", "authentication.kubernetes.io/pod-name")
    return f"{event['user']['username'].split(':')[2]}/{names[0]}" if names else ""


@dataclass(frozen=True, slots=True)
class Refusal:
    """The requests of one kind that the server forbade, or found invalid."""

    requests: tuple[Request, ...]
    cured: bool
    """Each of them succeeded later."""

    @property
    def persists(self) -> bool:
        return not self.cured and len(self.requests) >= AGAIN_AND_AGAIN


def refusals(requests: Iterable[Request]) -> list[Refusal]:
    """Names are not told apart, since an operator may make up a new one for each try."""
    groups: dict[tuple[object, ...], list[Request]] = {}
    unanswered: set[tuple[str, ...]] = set()
    for request in requests:
        if request.is_refused:
            groups.setdefault((request.pod, request.code, *request.target[:-1]), []).append(request)
            unanswered.add((request.pod, *request.target))
        elif request.succeeded:
            unanswered -= {(request.pod, *request.target), (request.pod, *request.target[:-1], "")}
    return [
        Refusal(tuple(group), unanswered.isdisjoint((each.pod, *each.target) for each in group))
        for group in groups.values()
    ]
