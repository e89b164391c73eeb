"""Reads where a cluster stands, and from that what a release means for it. Writes nothing."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.resources import CLUSTER_VERSIONS, FEATURE_GATES
from cvo.kube.retry import retry_transient
from cvo.objects import Json, Kind, dig, holds, mappings
from cvo.payload.inclusion import Selection
from cvo.payload.kinds import is_built_in
from cvo.payload.options import LoadOptions
from cvo.payload.release import DEFAULT_PROFILE, LoadedRelease
from cvo.payload.selection import Payload, select
from cvo.plan.graph import Mode
from cvo.state.install import NAME
from cvo.state.journal import Journal, name_of, read_journal
from cvo.status import history


@dataclass(frozen=True, slots=True)
class Survey:
    cluster_version: Json | None
    journal: Journal
    payload: Payload

    @property
    def history(self) -> list[Json]:
        return mappings(self.cluster_version, "status", "history")

    @property
    def is_head(self) -> bool:
        """The cluster already has this release, or has set out for it."""
        release = self.payload.release
        return bool(self.history) and history.describes(self.history[0], release.version, release.image)

    @property
    def mode(self) -> Mode:
        if not history.last_completed(self.history):
            return Mode.INSTALL
        status = dig(self.cluster_version, "status")
        at_rest = (
            self.is_head
            and history.is_completed(self.history[0])
            and not holds(self.cluster_version, "Progressing")
            and status.get("versionHash") == self.payload.version_hash
            and set(dig(status, "capabilities", "enabledCapabilities") or ())
            == self.payload.capabilities.enabled
        )
        return Mode.RECONCILE if at_rest else Mode.UPDATE

    @property
    def resumes(self) -> bool:
        return self.is_head and holds(self.cluster_version, "Progressing")

    @property
    def attempt(self) -> int:
        plan = self.journal.plan
        return plan.attempt + 1 if plan and self.resumes and plan.image == self.payload.release.image else 0

    @property
    def step(self) -> str:
        version = self.payload.release.version
        if self.mode is Mode.RECONCILE:
            return f"Re-asserting {version}"
        if self.mode is Mode.INSTALL:
            return f"Resuming the install of {version}" if self.resumes else f"Installing {version}"
        if self.resumes:
            return f"Resuming the update to {version}"
        current = self.history[0].get("version")
        return (
            f"Updating {version} to new contents"
            if current == version
            else f"Updating {current} to {version}"
        )

    def warnings(self) -> Iterator[str]:
        yield from self.payload.warnings
        for part, why in sorted(self.journal.unreadable.items()):
            yield f"going on without the journal's {name_of(part)}, and leaving it as it is: {why}"
        if not (plan := self.journal.plan):
            return
        if not plan.identities & {task.manifest.identity for task in self.payload.tasks}:
            yield (
                f"this release shares no object with the cluster's release {plan.stored.get('version')}. "
                "A cluster holds one release: this one takes its place in the history, and its objects stay"
            )
        for name in sorted(set(plan.unmanaged) - set(map(str, self.payload.selection.unmanaged))):
            yield f"the last run had --unmanaged {name} and this one does not, so it is managed again"


async def survey(
    client: Client,
    discovery: Discovery,
    choices: LoadOptions,
    release: LoadedRelease,
    earlier: Payload | None = None,
    known: Json | None = None,
) -> Survey:
    """`earlier` is used again if nothing that chose it has changed. `known` is the ClusterVersion."""
    live, feature_gate, journal = await asyncio.gather(
        asyncio.sleep(0, known) if known else retry_transient(lambda: client.get(CLUSTER_VERSIONS, NAME)),
        retry_transient(lambda: client.get(FEATURE_GATES, "cluster")),
        read_journal(client),
    )
    plan = journal.plan
    versions = (release.version, dig(live, "status", "desired", "version"))
    gates = _enabled_gates(feature_gate, versions)
    base = Selection(
        profile=plan.profile if plan else DEFAULT_PROFILE,
        exclude=plan.exclude if plan else "",
        feature_set=dig(feature_gate, "spec", "featureSet") or (plan.feature_set if plan else "Default"),
        feature_gates=gates if gates is not None else plan.feature_gates if plan else frozenset(),
        capabilities=dig(live, "spec", "capabilities"),
        overrides=tuple(mappings(live, "spec", "overrides")),
        enabled_before=frozenset(dig(live, "status", "capabilities", "enabledCapabilities") or ()),
        admitted_before=plan.admitted if plan else frozenset(),
        namespace=client.transport.credentials.namespace,
        namespaced=earlier.selection.namespaced if earlier else await _namespaced_kinds(discovery, release),
    )
    selection = choices.over(base)
    if earlier and earlier.selection == selection:
        return Survey(live, journal, earlier)
    if selection.profile != release.profile:
        release = choices.load(selection.profile)
    return Survey(live, journal, select(release, selection))


def _enabled_gates(feature_gate: Json | None, versions: tuple[str, ...]) -> frozenset[str] | None:
    """The gates for the first of `versions` that the cluster lists."""
    by_version = {entry.get("version"): entry for entry in mappings(feature_gate, "status", "featureGates")}
    entry = next((by_version[version] for version in versions if version in by_version), None)
    return None if entry is None else frozenset(str(gate.get("name")) for gate in mappings(entry, "enabled"))


async def _namespaced_kinds(discovery: Discovery, release: LoadedRelease) -> frozenset[Kind]:
    unplaced = {
        (m.api_version, m.identity.type)
        for m in release.manifests
        if not m.identity.namespace and not is_built_in(m.identity.type)
    }

    async def is_namespaced(api_version: str, kind: Kind) -> Kind | None:
        with suppress(KubeError):  # Such a kind gets its namespace when it is applied.
            return kind if (await discovery.resolve(api_version, kind.name)).namespaced else None
        return None

    return frozenset(filter(None, await asyncio.gather(*(is_namespaced(*pair) for pair in unplaced))))
