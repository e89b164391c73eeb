"""What a cluster says about its release, and about which of a release's manifests it wants."""

from dataclasses import dataclass, replace

import msgspec

from cvo.objects import Json, dig, mappings
from cvo.payload.exclusion_rules import Selection
from cvo.payload.release import DEFAULT_PROFILE, LoadedRelease
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.status import history
from cvo.status.compare_plans import infer_namespace


@dataclass(frozen=True, slots=True)
class ClusterState:
    cluster_version: Json | None = None
    plan: Plan | None = None
    """The journal's."""
    has_completed: bool = False
    """The journal shows a rollout that completed."""
    feature_gate: Json | None = None

    @property
    def history_is_lost(self) -> bool:
        """The ClusterVersion was deleted, but the journal shows that this is no empty cluster."""
        return bool(self.plan) and not mappings(self.cluster_version, "status", "history")

    @property
    def effective(self) -> Json:
        """The ClusterVersion, with the journal's release in place of a history that is lost."""
        live = self.cluster_version or {"spec": {}}
        if not (self.plan and self.history_is_lost):
            return live
        release = {"version": self.plan.version, "image": self.plan.image}
        return live | {"status": {"desired": release, "history": [release | {"state": "Partial"}]}}

    @property
    def history(self) -> list[Json]:
        return mappings(self.effective, "status", "history")

    @property
    def is_installed(self) -> bool:
        """Some release has completed."""
        by_journal = self.plan and (self.has_completed or self.plan.mode is not Mode.INSTALL)
        return bool(history.last_completed(self.history) or by_journal)

    def is_at(self, release: LoadedRelease) -> bool:
        """The cluster already has this release, or has begun to apply it."""
        return bool(self.history) and history.describes(self.history[0], release.version, release.image)

    def with_namespace(self, release: LoadedRelease, otherwise: str) -> "ClusterState":
        """Fills in the namespace of an early journal's Plan, which lacks it."""
        if not self.plan or self.plan.namespace:
            return self
        namespace = infer_namespace(self.plan, release) or otherwise
        return replace(self, plan=msgspec.structs.replace(self.plan, namespace=namespace))

    def selection(self, version: str, namespace: str) -> Selection:
        """What the cluster chooses from a release of that version, where no flag says otherwise.

        `namespace` is for a cluster that remembers none.
        """
        live, plan = self.cluster_version, self.plan
        gates = self._enabled_gates(version, dig(live, "status", "desired", "version"))
        feature_set = dig(self.feature_gate, "spec", "featureSet")
        earlier = plan.tasks if plan else ()
        return Selection(
            profile=plan.profile if plan else DEFAULT_PROFILE,
            namespace=plan.namespace if plan else namespace,
            exclude=plan.exclude if plan else "",
            feature_set=feature_set or (plan.feature_set if plan else "Default"),
            feature_gates=gates if gates is not None else frozenset(plan.feature_gates if plan else ()),
            capabilities=dig(live, "spec", "capabilities"),
            overrides=tuple(mappings(live, "spec", "overrides")),
            enabled_before=frozenset(dig(live, "status", "capabilities", "enabledCapabilities") or ()),
            admitted_before=frozenset(t.identity for t in earlier if not t.disabled and not t.delete),
        )

    def _enabled_gates(self, *versions: str) -> frozenset[str] | None:
        """The feature gates for the first of `versions` that the cluster lists."""
        listed = {
            entry.get("version"): entry for entry in mappings(self.feature_gate, "status", "featureGates")
        }
        entry = next((listed[version] for version in versions if version in listed), None)
        return None if entry is None else frozenset(str(g.get("name")) for g in mappings(entry, "enabled"))
