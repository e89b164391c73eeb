"""Which objects an object needs in order to work. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from cvo.objects import (
    API_SERVICE,
    CLAIM,
    CLUSTER_ROLE,
    CRD,
    POD,
    POD_SPECS,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    VOLUME,
    WEBHOOK_CONFIGURATIONS,
    Identity,
    Json,
    Kind,
    dig,
    mappings,
)
from cvo.payload.pod_references import references

CALLERS = WEBHOOK_CONFIGURATIONS | {API_SERVICE}
"""Through these the API server calls a Service, and fails without it."""
BINDINGS = frozenset(Kind(CLUSTER_ROLE.group, name) for name in ("RoleBinding", "ClusterRoleBinding"))
RUNS_PODS = frozenset({*POD_SPECS, POD, Kind("apps", "ReplicaSet"), Kind("", "ReplicationController")})


def services_called_by(live: Json) -> set[Identity]:
    """For a webhook configuration, an APIService or a CRD."""
    found = [dig(webhook, "clientConfig", "service") for webhook in mappings(live, "webhooks")]
    found += [
        dig(live, "spec", "service"),
        dig(live, "spec", "conversion", "webhook", "clientConfig", "service"),
    ]
    return {Identity(*SERVICE, each["namespace"], each["name"]) for each in found if each}


class Needs:
    def __init__(self, objects: Mapping[Identity, Json]) -> None:
        self._objects = objects
        self._near: dict[tuple[Kind, str], list[Identity]] = defaultdict(list)
        self._rights: dict[tuple[str, str], list[Identity]] = defaultdict(list)
        """By ServiceAccount, its bindings and their roles."""
        for identity, live in objects.items():
            self._near[identity.type, identity.namespace].append(identity)
            if identity.type in BINDINGS:
                self._add_rights(identity, live)

    def _add_rights(self, binding: Identity, live: Json) -> None:
        for subject in mappings(live, "subjects"):
            if subject.get("kind") == "ServiceAccount":
                kind, name = live["roleRef"]["kind"], live["roleRef"]["name"]
                role = Identity(binding.group, kind, binding.namespace if kind == "Role" else "", name)
                account = subject.get("namespace") or binding.namespace, subject["name"]
                self._rights[account] += [binding, role]

    def of(self, identity: Identity) -> set[Identity]:
        live = self._objects[identity]
        if identity.type in RUNS_PODS:
            return {*self._of_pods(identity), *self.claims_of(identity)}
        if identity.type in CALLERS or identity.type == CRD:
            services = services_called_by(live)
            return services.union(*map(self._behind, services))
        volume = dig(live, "spec", "volumeName") if identity.type == CLAIM else None
        return {Identity(*VOLUME, "", volume)} if volume else set()

    def claims_of(self, identity: Identity) -> list[Identity]:
        """Those that a StatefulSet has made from its templates."""
        live = self._objects[identity]
        templates = mappings(live, "spec", "volumeClaimTemplates") if identity.type == STATEFUL_SET else []
        names = [re.escape(f"{dig(each, 'metadata', 'name')}-{identity.name}") for each in templates]
        claims = self._near[CLAIM, identity.namespace]
        return [each for each in claims if any(re.fullmatch(rf"{name}-\d+", each.name) for name in names)]

    def _of_pods(self, identity: Identity) -> Iterator[Identity]:
        spec, namespace = self._template(identity).get("spec") or {}, identity.namespace
        account = spec.get("serviceAccountName") or "default"
        yield Identity("", "ServiceAccount", namespace, account)
        yield Identity("scheduling.k8s.io", "PriorityClass", "", spec.get("priorityClassName", ""))
        yield from self._rights[namespace, account]
        yield from (Identity(*each.kind, namespace, each.name) for each in references((), spec))
        for secret in mappings(spec, "imagePullSecrets"):
            yield Identity(*SECRET, namespace, secret.get("name", ""))
        for volume in mappings(spec, "volumes"):
            yield Identity(*CLAIM, namespace, dig(volume, "persistentVolumeClaim", "claimName") or "")
        yield from (each for each in self._near[SERVICE, namespace] if self._selects(each, identity))

    def _behind(self, service: Identity) -> list[Identity]:
        workloads = (each for kind in POD_SPECS for each in self._near[kind, service.namespace])
        return [each for each in workloads if self._selects(service, each)]

    def _selects(self, service: Identity, workload: Identity) -> bool:
        selector = dig(self._objects.get(service), "spec", "selector")
        labels = dig(self._template(workload), "metadata", "labels") or {}
        return bool(selector) and selector.items() <= labels.items()

    def _template(self, identity: Identity) -> Json:
        path = () if identity.type == POD else POD_SPECS.get(identity.type, ("spec", "template", ""))[:-1]
        return dig(self._objects[identity], *path) or {}
