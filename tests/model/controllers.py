"""The cluster's other programs: the widgets' operator, and the start of slow pods."""

from tests.model.evidence import image_of, is_terminating, owners
from tests.model.releases import GROUP, WIDGET_OPERATOR
from tests.support.manifests import claim, deployment, owned

FINALIZER = f"{GROUP}/clean-up"
_CLEAN_UP_TURNS = 10
"""Clean-up takes a while, so that an operator that is deleted too soon leaves it undone."""


class Controllers:
    def __init__(self, cluster, ns, recording):
        self._cluster, self._ns, self._recording = cluster, ns, recording
        self._turns = {}

    def turn(self, held=()):
        """Returns whether there was work to do. Pods with an image in `held` stay unready."""
        pods = [pod for pod in self._recording.live("Pod") if _is_slow(pod) and image_of(pod) not in held]
        for pod in pods:
            self._patch(pod, "v1", "Pod", {"annotations": {"cvo/simulate": None}})
        return any([*pods, *map(self._reconcile, self._recording.live("Widget"))])

    def remove_finalizers(self, ns):
        path = f"/apis/{GROUP}/v1/namespaces/{ns}/widgets"
        for widget in self._cluster.request("GET", path).json()["items"]:
            self._patch(widget, f"{GROUP}/v1", "Widget", {"finalizers": None})

    def _reconcile(self, widget):
        uid, finalizers = widget["metadata"]["uid"], widget["metadata"].get("finalizers", [])
        if is_terminating(widget):
            self._turns[uid] = self._turns.get(uid, 0) + 1
            if FINALIZER not in finalizers or self._turns[uid] < _CLEAN_UP_TURNS:
                return FINALIZER in finalizers
            if not self._cluster.get(deployment(WIDGET_OPERATOR, self._ns)):
                return False
            wanted = [each for each in finalizers if each != FINALIZER]
        elif widget["spec"]["finalizer"] and FINALIZER not in finalizers:
            wanted = [*finalizers, FINALIZER]
        elif widget["spec"]["claims"] and not self._has_claim(uid):
            owner = widget | {"apiVersion": f"{GROUP}/v1", "kind": "Widget"}
            self._cluster.apply(owned(claim(f"of-{uid[:8]}", self._ns), owner), "widget-operator")
            return True
        else:
            return False
        self._patch(widget, f"{GROUP}/v1", "Widget", {"finalizers": wanted})
        return True

    def _has_claim(self, uid):
        claims = self._recording.live("PersistentVolumeClaim")
        return any(uid in owners(each) or each["metadata"]["name"] == f"of-{uid[:8]}" for each in claims)

    def _patch(self, obj, api_version, kind, metadata):
        """If the object has changed meanwhile, nothing happens until the next turn."""
        path = self._cluster.path(obj | {"apiVersion": api_version, "kind": kind})
        body = {"metadata": metadata | {"resourceVersion": obj["metadata"]["resourceVersion"]}}
        reply = self._cluster.request(
            "PATCH", path, body, "application/merge-patch+json", check=False, fieldManager="widget-operator"
        )
        assert reply.ok or reply.status_code in (404, 409), reply.text


def _is_slow(pod):
    return pod["metadata"].get("annotations", {}).get("cvo/simulate") == "unready" and not is_terminating(pod)
