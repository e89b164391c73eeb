"""What people, controllers and other tools do to an object. Each public method is a verb of a story."""

import base64
from dataclasses import replace

from tests.model.evidence import Deed, is_terminating, owners
from tests.model.releases import KEEP, WIDGET_OPERATOR
from tests.support.manifests import claim, config_map, deployment, manifest, owned


def perform(cluster, ns, act):
    """Returns its deeds: none if the object is not there, or does not lend itself to the act."""
    live = cluster.get(act.target.manifest(ns))
    if not live or is_terminating(live):
        return []
    actor = _Actor(cluster, ns, act, live)
    getattr(actor, act.verb)()
    return actor.deeds


class _Actor:
    def __init__(self, cluster, ns, act, live):
        self.deeds = []
        self._cluster, self._ns, self._act, self._part, self._live = cluster, ns, act, act.target, live
        self._uid = live["metadata"]["uid"]

    def edit(self):
        if self._live.get("immutable"):
            return self.delete()
        container = {"name": "main", "image": "app.invalid/edited:1"}
        changes = {
            "ConfigMap": {"data": {"value": "edited"}},
            "Secret": {"data": {"value": base64.b64encode(b"edited").decode()}},
            "Service": {"spec": {"selector": {"app": "edited"}}},
            "Widget": {"spec": {"value": "edited"}},
        }.get(self._part.kind)
        if changes:
            return self._patch(changes, "kubectl-edit")
        changes = {"spec": {"template": {"spec": {"containers": [container]}}}}
        return self._patch(changes, "kubectl-set", kind="strategic-merge")

    def undo(self):
        """As `kubectl rollout undo`: the template of the newest other ReplicaSet."""
        sets = self._cluster.list(manifest("apps/v1", "ReplicaSet", "any", self._ns))
        sets = [each for each in sets if self._uid in owners(each)]
        sets.sort(key=lambda each: int(each["metadata"]["annotations"]["deployment.kubernetes.io/revision"]))
        templates = [each["spec"]["template"] for each in sets]
        for template in templates:
            del template["metadata"]["labels"]["pod-template-hash"]
        if others := [template for template in templates if template != self._live["spec"]["template"]]:
            return self._patch({"spec": {"template": others[-1]}}, "kubectl")
        return self.edit()

    def delete(self):
        if self._part.has("finalizer") and not self._cluster.get(deployment(WIDGET_OPERATOR, self._ns)):
            return  # It would never go, and so block the run level that the operator comes after.
        options = {"propagationPolicy": "Background", "preconditions": {"uid": self._uid}}
        if self._send("DELETE", self._cluster.path(self._live), options):
            self._note("deleted")

    def replace(self):
        """Deletes it, and creates another of that name."""
        self.delete()
        body = replace(self._part, traits=self._part.traits - {"keep"}).manifest(self._ns)
        if "data" in body:
            # With no other key, since cvo does not drop one that a person has typed.
            body["data"] = {"value": base64.b64encode(b"another").decode()}
        else:
            body["spec"]["template"]["spec"]["containers"][0]["image"] = "app.invalid/another:1"
        if made := self._send("POST", self._cluster.collection(body), body, fieldManager="kubectl-create"):
            self.deeds.append(Deed(self._act, made["metadata"]["uid"], "created"))

    def fail(self):
        for pod in self._cluster.pods(self._ns):
            if self._uid in owners(pod):
                self._cluster.simulate(pod, "crash")
                self._note("changed")

    def pause(self):
        self._patch({"spec": {"paused": True}}, "kubectl-rollout", "added")

    def autoscale(self):
        self._patch({"spec": {"replicas": 2}}, "kube-controller-manager", "added", subresource="/scale")

    def add_by_hand(self):
        self._patch({"metadata": {"labels": {"team": "blue"}}}, "kubectl-label", "added")

    def fill_in(self):
        self._patch({"metadata": {"annotations": {"example.com/seen": "yes"}}}, "some-controller", "added")

    def add_with_helm(self):
        """A deploy tool's field, which must go."""
        self._patch({"data": {"from-helm": "yes"}}, "helm")

    def mark_to_keep(self):
        self._patch({"metadata": {"annotations": KEEP}}, "kubectl-annotate", "protected")

    def take_with_helm(self):
        notes = {"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": self._ns}
        metadata = {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": notes}
        self._patch({"metadata": metadata}, "helm", "protected")

    def take_with_argo(self):
        group = self._live["apiVersion"].rpartition("/")[0]
        tracking = f"other:{group}/{self._part.kind}:{self._ns}/{self._part.name}"
        metadata = {"annotations": {"argocd.argoproj.io/tracking-id": tracking}}
        self._patch({"metadata": metadata}, "argocd-controller", "protected")

    def take_with_flux(self):
        labels = {f"kustomize.toolkit.fluxcd.io/{key}": "other" for key in ("name", "namespace")}
        self._apply(labels, "kustomize-controller")

    def take_with_applier(self):
        self._apply({"owner": "other"}, "other-deployer")

    def attach_claim(self):
        """Through a ConfigMap, so that the claim does not name the object."""
        name = f"attached-to-{self._uid[:8]}"
        if self._cluster.get(config_map(name, self._ns)):
            return
        link = self._cluster.create(owned(config_map(name, self._ns), self._live))
        self._cluster.create(owned(claim(name, self._ns), link))
        self._note("changed")

    def _apply(self, labels, manager):
        """The whole object, as a tool does that now has it in its own repository."""
        body = self._part.manifest(self._ns)
        body["metadata"] |= {"labels": labels, "uid": self._uid}
        if self._cluster.try_apply(body, manager).ok:
            self._note("protected")

    def _patch(self, changes, manager, effect="changed", kind="merge", subresource=""):
        body = changes | {"metadata": changes.get("metadata", {}) | {"uid": self._uid}}
        path, content_type = self._cluster.path(self._live) + subresource, f"application/{kind}-patch+json"
        if self._send("PATCH", path, body, content_type, fieldManager=manager):
            self._note(effect, changes)

    def _send(self, *request, **params):
        """None if cvo has just deleted or replaced the object."""
        reply = self._cluster.request(*request, check=False, **params)
        assert reply.ok or reply.status_code in (404, 409) or "metadata.uid" in reply.text, reply.text
        return reply.json() if reply.ok else None

    def _note(self, effect, fields=None):
        self.deeds.append(Deed(self._act, self._uid, effect, fields))
