"""What else would go if some objects were deleted: what they own, hold or have claimed. Pure."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from typing import NamedTuple

from cvo.engine.uninstall.model import Survey, uid_of
from cvo.objects import VOLUME, Identity, Json, Kind, dig, is_terminating, mappings


class Fall(NamedTuple):
    causes: frozenset[Identity]
    """The deleted objects that take it along."""
    is_inside: bool
    """No owner takes it, but its Namespace or CRD."""


def is_reclaimed(volume: Json) -> bool:
    """Its provisioner deletes it once its claim has gone."""
    is_provisioned = dig(volume, "metadata", "annotations", "pv.kubernetes.io/provisioned-by")
    return bool(is_provisioned) and dig(volume, "spec", "persistentVolumeReclaimPolicy") == "Delete"


class Fallout:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._owners: dict[Identity, list[Identity | None]] = {}
        """Those that exist. None for one that is not in the survey, but exists or may exist."""
        self._owned: dict[Identity, list[Identity]] = defaultdict(list)
        self._contents: dict[Identity, list[Identity]] = defaultdict(list)
        self.leaving = {identity for identity, live in survey.objects.items() if is_terminating(live)}
        """These go in any case."""
        for identity, live in survey.objects.items():
            self._owners[identity] = owners = list(self._owners_of(identity))
            for owner in filter(None, owners):
                self._owned[owner].append(identity)
            if not owners and mappings(live, "metadata", "ownerReferences"):
                self.leaving.add(identity)
            for container in survey.containers_of(identity):
                self._contents[container].append(identity)
        self.leaving |= self.of(self.leaving, with_contents=False).keys()

    def contents(self, container: Identity) -> list[Identity]:
        return self._contents.get(container, [])

    def has_owner(self, identity: Identity) -> bool:
        return bool(self._owners[identity])

    def of(self, deleted: Collection[Identity], *, with_contents: bool = True) -> dict[Identity, Fall]:
        """Less `deleted` themselves."""
        falls = {identity: Fall(frozenset({identity}), False) for identity in deleted}
        waiting, containers = deque(deleted), deque[Identity]()
        # Owners first, so that what the garbage collector takes is not counted as anyone's contents.
        while waiting or containers:
            if not waiting:
                container = containers.popleft()
                inside = [each for each in self.contents(container) if each not in falls]
                falls |= dict.fromkeys(inside, Fall(falls[container].causes, True))
                waiting += inside
                continue
            gone = waiting.popleft()
            if with_contents and gone in self._contents:
                containers.append(gone)
            for each in self._owned.get(gone, ()):
                owners = self._owners[each]
                if each not in falls and all(owner in falls for owner in owners):
                    causes = frozenset(cause for owner in owners if owner for cause in falls[owner].causes)
                    falls[each] = Fall(causes, False)
                    waiting.append(each)
        return {identity: fall for identity, fall in falls.items() if identity not in fall.causes}

    def _owners_of(self, identity: Identity) -> Iterator[Identity | None]:
        survey, live = self._survey, self._survey.objects[identity]
        owners = mappings(live, "metadata", "ownerReferences")
        if identity.type == VOLUME and not owners and is_reclaimed(live):
            yield from filter(None, [survey.by_uid.get(dig(live, "spec", "claimRef", "uid"))])
        for owner in owners:
            kind = Kind(owner["apiVersion"].rpartition("/")[0], owner["kind"])
            is_listed = kind in survey.resources and kind not in survey.unlisted
            if owner["uid"] in survey.by_uid and owner["uid"] != uid_of(live):
                yield survey.by_uid[owner["uid"]]
            elif owner["uid"] in survey.distant_owners or not is_listed:
                yield None
