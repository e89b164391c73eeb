"""What an uninstall reads of a cluster, and what it makes of that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cached_property

from cvo.kube.resources import Resource
from cvo.objects import CRD, NAMESPACE, Identity, Json, Kind
from cvo.state.journal_format import Journal
from cvo.state.names import ReleaseRef
from cvo.state.other_releases import ReleaseContents

LEFT_ANNOTATION = "cvo/left-behind"
"""On an object that an uninstalled release had created: its UID, so that a copy of it does not count."""
DELETE_DATA = "--delete-data"


@dataclass(frozen=True)
class Survey:
    ref: ReleaseRef
    journal: Journal
    objects: Mapping[Identity, Json]
    """All that may bear on the release. Most have only their metadata."""
    resources: Mapping[Kind, Resource]
    unlisted: Mapping[Kind, str] = field(default_factory=dict)
    """The kinds that could not be listed, and why."""
    others: Mapping[ReleaseRef, ReleaseContents] = field(default_factory=dict)
    overrides: tuple[Json, ...] = ()
    """The ClusterVersion's `spec.overrides`."""
    writers: Mapping[Identity, frozenset[Identity]] = field(default_factory=dict)
    """For an object with a finalizer, the release's workloads that may write it."""
    unanswered: frozenset[Identity] = frozenset()
    """The release's webhook configurations and APIServices that have no server to call."""
    distant_owners: frozenset[str] = frozenset()
    """The UIDs of owners that exist, in other namespaces, and are not among the objects. They stay."""

    @cached_property
    def by_uid(self) -> Mapping[str, Identity]:
        return {uid_of(live): identity for identity, live in self.objects.items()}

    @cached_property
    def crd_names(self) -> Mapping[Kind, str]:
        """The name that the CRD of each kind would have."""
        return {kind: f"{resource.plural}.{kind.group}" for kind, resource in self.resources.items()}

    @cached_property
    def contents(self) -> ReleaseContents:
        return ReleaseContents(self.ref, self.journal)

    @cached_property
    def used_by_others(self) -> Mapping[Identity, ReleaseRef]:
        """The Namespaces and CRDs in which other releases have objects, or are about to."""
        tasks = ((ref, task) for ref, other in self.others.items() for task in other.tasks)
        return {each: ref for ref, task in tasks for each in self.containers_of(task.identity)}

    def containers_of(self, identity: Identity) -> tuple[Identity, Identity]:
        """The Namespace and the CRD that the object is in. Either may have no name."""
        namespace, crd = self.placed(identity).namespace, self.crd_names.get(identity.type, "")
        return Identity(*NAMESPACE, "", namespace), Identity(*CRD, "", crd)

    def placed(self, identity: Identity) -> Identity:
        """A manifest may omit its namespace, or give one to a kind that has none."""
        if (resource := self.resources.get(identity.type)) is None:
            return identity
        namespace = identity.namespace or (self.journal.plan and self.journal.plan.namespace) or "default"
        return identity._replace(namespace=namespace if resource.namespaced else "")


@dataclass(frozen=True, slots=True)
class Member:
    """A live object on which the uninstall gives a verdict."""

    identity: Identity
    why: str
    """Why it goes, or why it stays."""
    stays: bool = False
    is_ours: bool = False
    """cvo created it or took it over, and nobody else has claimed it."""
    is_for_data: bool = False
    """It stays, but would go with --delete-data."""
    is_unmanaged: bool = False
    is_hook: bool = False
    is_password: bool = False
    """It is a Secret with a value that could not be made again."""
    level: int = 0
    """The rank of its run level."""
    component: str = ""
    index: int = 0
    key: Identity | None = None
    """What the inventory calls it."""


@dataclass(frozen=True, slots=True)
class Verdicts:
    going: Mapping[Identity, Member]
    staying: Mapping[Identity, Member]
    followers: Mapping[Identity, frozenset[Identity]]
    """Each other object that goes, with the members whose deletion takes it."""


class Phase(IntEnum):
    """The order in a run level."""

    PRE_HOOKS = auto()
    DEAD_WEBHOOKS = auto()
    POLICIES = auto()
    """An admission policy may deny any deletion, or deny all once its parameters have gone."""
    CUSTOM = auto()
    FINALIZED = auto()
    """Kubernetes's own kinds, with a finalizer of the release's operator."""
    WEBHOOKS = auto()
    WORKLOADS = auto()
    REST = auto()
    CLAIMS = auto()
    VOLUMES = auto()
    POST_HOOKS = auto()
    HOOK_LEFTOVERS = auto()
    CLUSTER_OPERATORS = auto()
    CRDS = auto()
    NAMESPACES = auto()


AHEAD = (Phase.DEAD_WEBHOOKS, Phase.POLICIES)
"""These do not wait for their own run level."""


@dataclass(frozen=True, slots=True)
class Step:
    """All of it is gone before the next step begins."""

    phase: Phase
    members: tuple[Member, ...] = ()
    followers: Mapping[Identity, tuple[Identity, ...]] = field(default_factory=dict)
    """What goes with each member."""
    components: tuple[str, ...] = ()
    """Whose delete hooks have their turn, or are cleaned up."""


def uid_of(live: Json) -> str:
    return str(live["metadata"]["uid"])
