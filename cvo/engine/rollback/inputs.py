"""Turns a stored payload into what a rollout needs, for `cvo rollback` and the resident operator alike."""

from dataclasses import dataclass, replace

from cvo.objects import JOB, Identity
from cvo.payload.exclusion_rules import Unmanaged
from cvo.payload.hooks import Occasion
from cvo.payload.manifests import RECREATE, Manifest
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.plan.model import Plan, Rollback
from cvo.state.payloads.format import StoredPayload
from cvo.status.decide_rollout import RolloutOptions


@dataclass(frozen=True, slots=True)
class RollbackInputs:
    load_options: LoadOptions
    release: LoadedRelease
    rollback: Rollback
    wait_for_all: bool

    @classmethod
    def of(cls, stored: StoredPayload, rollback: Rollback, present: Plan | None) -> "RollbackInputs":
        """`present` is the journal's Plan. What it left unmanaged stays so."""
        release = stored.for_occasion(Occasion.ROLLBACK)
        places = {each: _places(m, release.namespace) for each, m in enumerate(release.manifests)}
        named = set[Identity]().union(*places.values())
        earlier = map(Unmanaged.parse, present.unmanaged if present else ())
        unmanaged = {
            *map(Unmanaged.parse, rollback.unmanaged),
            *(u for u in earlier if any(map(u.matches, named))),
        }
        # A field that could be changed only by recreating its object can be changed back only so.
        recreated = {t.identity for t in (present.tasks if present else ()) if t.recreates and t.type != JOB}
        manifests = (
            replace(m, annotations={**m.annotations, RECREATE: "true"}) if places[each] & recreated else m
            for each, m in enumerate(release.manifests)
        )
        return cls(
            replace(stored.load_options, unmanaged=tuple(sorted(unmanaged, key=str))),
            replace(release, manifests=tuple(manifests)),
            rollback,
            stored.wait_for_all,
        )

    def options(self, given: RolloutOptions) -> RolloutOptions:
        """Its unknown fields were judged when it was first applied."""
        return replace(
            given, rollback=self.rollback, prune=True, wait_for_all=self.wait_for_all, strict_fields=False
        )


def _places(manifest: Manifest, namespace: str) -> set[Identity]:
    """What its object may be called, before it is known whether its kind has a namespace."""
    own = manifest.identity.namespace or manifest.file.namespace or namespace
    return {manifest.identity._replace(namespace=each) for each in (own, "")}
