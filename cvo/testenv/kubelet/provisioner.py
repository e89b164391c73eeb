"""A simulated provisioner: each claim gets a volume that holds nothing, and Kubernetes binds the two."""

import asyncio

from cvo.health.built_in import SELECTED_NODE, class_of
from cvo.kube.by_name import Key
from cvo.kube.client import Client
from cvo.kube.informer import Informer
from cvo.kube.resources import CLAIMS, STORAGE_CLASSES, VOLUMES
from cvo.objects import Json, dig, is_terminating, mappings
from cvo.testenv.reconcile_loop import reconcile_changes
from cvo.times import now, parse_timestamp

_DRIVER = "simulated.cvo.invalid"
_ON_KIND = "standard"
"""kind has this StorageClass, so a claim may name it here too."""
_RESYNC_SECONDS = 20
"""By then Kubernetes has tried the volumes that exist."""


class SimulatedVolumes:
    def __init__(self, client: Client, group: asyncio.TaskGroup) -> None:
        self._client = client
        self.claims, self._volumes = Informer(client, CLAIMS), Informer(client, VOLUMES)
        self._classes = Informer(client, STORAGE_CLASSES)
        self._queue = reconcile_changes(group, self.claims, self._provision)
        reconcile_changes(group, self._volumes, self._reclaim)
        self._classes.listen(self._retry_claims)
        for informer in (self.claims, self._volumes, self._classes):
            group.create_task(informer.run())

    async def why_unschedulable(self, pod: Json, node: str) -> str:
        """In the scheduler's words. A claim that waits for its first consumer is told the node."""
        unbound = False
        for volume in mappings(pod, "spec", "volumes"):
            if name := dig(volume, "persistentVolumeClaim", "claimName"):
                if (claim := self.claims.objects.get((pod["metadata"]["namespace"], name))) is None:
                    return f'persistentvolumeclaim "{name}" not found'
                if dig(claim, "status", "phase") != "Bound":
                    unbound = True
                    if self._waits_for_consumer(claim):
                        await self._client.patch(
                            CLAIMS, claim, {"metadata": {"annotations": {SELECTED_NODE: node}}}
                        )
        return "pod has unbound immediate PersistentVolumeClaims" if unbound else ""

    def _retry_claims(self, _class: Json | None) -> None:
        for key in self.claims.objects:
            self._queue.add(key)

    def _waits_for_consumer(self, claim: Json) -> bool:
        mode = dig(self._classes.objects.get(("", class_of(claim))), "volumeBindingMode")
        return mode == "WaitForFirstConsumer" and not dig(claim, "metadata", "annotations", SELECTED_NODE)

    async def _provision(self, key: Key) -> float | None:
        claim = self.claims.objects.get(key)
        if (
            not claim
            or is_terminating(claim)
            or claim["spec"].get("volumeName")
            or claim["spec"].get("selector")
        ):
            return None
        spec, metadata, name = claim["spec"], claim["metadata"], class_of(claim)
        found = self._classes.objects.get(("", name))
        # An empty name, unlike none, asks for a volume that exists.
        has_provisioner = found or name == _ON_KIND or "storageClassName" not in spec
        if not has_provisioner or self._waits_for_consumer(claim):
            return None
        age = (now() - parse_timestamp(metadata["creationTimestamp"])).total_seconds()
        if age < _RESYNC_SECONDS and any(_is_free(each, name) for each in self._volumes.objects.values()):
            return 1
        volume = VOLUMES.new(
            f"pvc-{metadata['uid']}", annotations={"pv.kubernetes.io/provisioned-by": _DRIVER}
        )
        volume["spec"] = {
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "volumeMode": spec.get("volumeMode"),
            "storageClassName": name,
            "persistentVolumeReclaimPolicy": dig(found, "reclaimPolicy") or "Delete",
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": _DRIVER, "volumeHandle": metadata["uid"]},
        }
        await self._client.apply(VOLUMES, volume)
        return None

    async def _reclaim(self, key: Key) -> None:
        volume = self._volumes.objects.get(key)
        is_ours = dig(volume, "spec", "csi", "driver") == _DRIVER and not is_terminating(volume)
        state = dig(volume, "status", "phase"), dig(volume, "spec", "persistentVolumeReclaimPolicy")
        if volume and is_ours and state == ("Released", "Delete"):
            await self._client.delete(VOLUMES, volume)


def _is_free(volume: Json, storage_class: str) -> bool:
    return not volume["spec"].get("claimRef") and class_of(volume) == storage_class
