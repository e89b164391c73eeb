"""Where each kind keeps its pod spec."""

from cvo.objects import DEPLOYMENT, POD_SPECS, FieldPath, Json, Kind, dig

_POD_SPECS = POD_SPECS | {
    Kind("apps", "ReplicaSet"): POD_SPECS[DEPLOYMENT],
    Kind("", "ReplicationController"): POD_SPECS[DEPLOYMENT],
    Kind("", "Pod"): ("spec",),
}
POD_KINDS = frozenset(_POD_SPECS)


def pod_spec(kind: Kind, body: Json) -> tuple[FieldPath, Json]:
    """One of the wrong shape counts as empty."""
    spec = dig(body, *_POD_SPECS[kind])
    return _POD_SPECS[kind], spec if isinstance(spec, dict) else {}
