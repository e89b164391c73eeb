"""The names under which cvo stores a release's state."""

import re
from dataclasses import dataclass

from cvo.errors import UsageError
from cvo.kube.client import FIELD_MANAGER
from cvo.objects import NAMESPACE_NAME

NAMESPACE = "openshift-cluster-version"
GATE_ANNOTATION = "cvo/gate"
"""On a ClusterOperator that a rollout has reached: the versions and workloads that it waits for, as JSON."""
RELEASE_ANNOTATION = "cvo/release"
"""On a Job that runs once for each release: the ID of the release that it ran for."""
TTL_ANNOTATION = "cvo/ttl-seconds-after-finished"
"""On a Job whose success is not in the journal yet: the time to live that it gets afterwards."""
PAUSED_ANNOTATION = "cvo/paused"
"""On the ClusterVersion, from `cvo pause` until `cvo resume`."""
ROLLBACK_ANNOTATION = "cvo/rollback"
"""On the ClusterVersion: says that spec.desiredUpdate asks for a rollback, and how, as JSON."""
UNINSTALLING_ANNOTATION = "cvo/uninstalling"
"""On the ClusterVersion: when an uninstall began that has not ended."""
OWNER_ANNOTATION = "cvo/owner"
"""On a named release's object that has no other field: the name of that release."""

_DEFAULT_NAME = "version"
_NAMED_MANAGER = f"{FIELD_MANAGER}-release-"


@dataclass(frozen=True, slots=True, order=True)
class ReleaseRef:
    name: str = _DEFAULT_NAME
    """That of the ClusterVersion and the Lease."""
    namespace: str = NAMESPACE
    """That of the Lease, the journal, the stored payloads and the Events."""

    @classmethod
    def named(cls, name: str | None) -> "ReleaseRef":
        """With no name, the default release."""
        if name is not None and not NAMESPACE_NAME.fullmatch(name):
            raise UsageError(
                f'"{name}" is not a valid name for a release',
                "Use at most 63 lower-case letters, digits and hyphens.",
            )
        return cls(name or _DEFAULT_NAME)

    @classmethod
    def of_manager(cls, manager: str) -> "ReleaseRef | None":
        """The release that writes as this field manager, if any does."""
        if named := re.fullmatch(f"{_NAMED_MANAGER}(.+)", manager):
            return cls(named[1])
        return cls() if manager == FIELD_MANAGER else None

    def __str__(self) -> str:
        return f'the release "{self.name}"'

    @property
    def is_default(self) -> bool:
        return self.name == _DEFAULT_NAME

    @property
    def field_manager(self) -> str:
        return FIELD_MANAGER if self.is_default else _NAMED_MANAGER + self.name

    def journal(self, part: str) -> str:
        """The name of a ConfigMap."""
        return f"cvo-journal-{part}" if self.is_default else f"cvo-journal-{self.name}-{part}"

    @property
    def payload_index(self) -> str:
        """The name of a ConfigMap."""
        return "cvo-payloads" if self.is_default else f"cvo-payloads-{self.name}"

    def command(self, words: str) -> str:
        """A command for this release, as advice spells it."""
        return f"cvo {words}" if self.is_default else f"cvo {words} --name {self.name}"


DEFAULT_REF = ReleaseRef()
