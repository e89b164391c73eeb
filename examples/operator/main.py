"""An operator that keeps the ClusterOperator contract. It manages one Deployment, its operand."""

import argparse
import os
import signal
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

from kube import FAILURES, Json, Kube
from lease import Lease

OPERATORS = "/apis/config.openshift.io/v1/clusteroperators"
# Degraded is for a lasting problem, never for a rollout or a pod that is being replaced.
DEGRADED_AFTER = float(os.environ.get("DEGRADED_AFTER", 120))

Condition = tuple[bool, str, str]
"""Status, reason and message."""


class Operator:
    def __init__(self, name: str) -> None:
        self.name, self.namespace = name, os.environ["POD_NAMESPACE"]
        self.version = os.environ["RELEASE_VERSION"]
        self.kube = Kube()
        self.lease = Lease(self.kube, self.namespace, name, os.environ["POD_NAME"])
        self.pods = f"/api/v1/namespaces/{self.namespace}/pods?labelSelector=app={name}"
        self.components, self.deployments, self.leases = (
            f"/apis/{group}/v1/namespaces/{self.namespace}/{plural}"
            for group, plural in (
                ("shop.example.com", "components"),
                ("apps", "deployments"),
                ("coordination.k8s.io", "leases"),
            )
        )
        self.last_whole = time.monotonic()

    def run(self) -> None:
        changed, stopping = threading.Event(), threading.Event()

        def stop(*_: object) -> None:
            stopping.set()
            threading.Thread(target=changed.set).start()  # This thread may hold the event's lock.

        signal.signal(signal.SIGTERM, stop)
        self.kube.watch(self.pods, changed.set)
        for collection in (OPERATORS, self.components, self.deployments, self.leases):
            self.kube.watch(f"{collection}?fieldSelector=metadata.name={self.name}", changed.set)
        while not stopping.is_set():
            changed.clear()
            try:
                if self.leads():
                    self.reconcile()
            except FAILURES as error:
                print(f"Will try again: {error}", flush=True)
            changed.wait(2)
        with suppress(*FAILURES):
            self.lease.release()

    def leads(self) -> bool:
        return self.lease.hold()

    def reconcile(self) -> None:
        config = self.kube.get(f"{self.components}/{self.name}").get("spec", {})
        replicas = config.get("replicas", 1)
        operand = self.kube.apply(f"{self.deployments}/{self.name}", self.operand(replicas))
        status, pods = operand.get("status", {}), self.kube.get(self.pods)["items"]
        available = status.get("availableReplicas", 0)
        # A terminating pod still serves, and the Deployment's counts leave it out.
        alive = [pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]
        old_pods = any(pod["metadata"]["labels"]["version"] != self.version for pod in alive)
        changing = old_pods or status.get("observedGeneration") != operand["metadata"]["generation"]
        whole = not changing and status.get("updatedReplicas") == available == replicas
        if whole:
            self.last_whole = time.monotonic()
        count = (
            "old pods still run"
            if old_pods
            else f"{min(available, replicas)} of {replicas} pods are available"
        )
        self.report(config, count, available > 0, changing, whole)

    def report(self, config: Json, count: str, serving: bool, changing: bool, whole: bool) -> None:
        """One write says everything, so that no reader sees half of a change."""
        live = self.kube.get(f"{OPERATORS}/{self.name}") or self.create_cluster_operator()
        before = live.get("status", {})
        was = {condition["type"]: condition for condition in before.get("conditions", [])}
        target = [
            {"name": "operator", "version": self.version},
            {"name": "operator-image", "version": os.environ["OPERATOR_IMAGE"]},
        ]
        # The old version stays until nothing old runs.
        versions = target if whole else before.get("versions", [])
        # A pod that is merely replaced is no progress towards anything.
        was_progressing = was.get("Progressing", {}).get("status") == "True"
        progressing = not whole and (changing or versions != target or was_progressing)
        conditions = self.conditions(config, count, serving and bool(versions), progressing)
        # The list is built afresh, which clears whatever an earlier version left in it.
        listed = [condition(name, *state, was.get(name, {})) for name, state in conditions.items()]
        status = {"conditions": listed, "versions": versions, "relatedObjects": self.related_objects()}
        if status != {key: before.get(key, []) for key in status}:
            self.kube.send("PUT", f"{OPERATORS}/{self.name}/status", live | {"status": status})
            print("; ".join(entry["message"] for entry in listed), flush=True)

    def conditions(
        self, config: Json, count: str, available: bool, progressing: bool
    ) -> dict[str, Condition]:
        lasting = time.monotonic() - self.last_whole > DEGRADED_AFTER
        return {
            "Available": (True, "AsExpected", f"The {self.name} is serving")
            if available
            else (False, "NotRolledOut", f"The {self.name} is not serving"),
            "Progressing": (True, "RollingOut", f"Working towards {self.version}: {count}")
            if progressing
            else (False, "AsExpected", f"The {self.name} is at {self.version}"),
            "Degraded": (True, "PodsUnavailable", f"The deployment {self.name} is stuck: {count}.")
            if lasting
            else (False, "AsExpected", "There is no lasting problem."),
            "Upgradeable": (False, "LegacyProtocol", f"Turn off legacyProtocol in the Component {self.name}.")
            if config.get("legacyProtocol")
            else (True, "AsExpected", "Nothing stands in the way of an update."),
        }

    def create_cluster_operator(self) -> Json:
        head = {"apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator"}
        return self.kube.apply(
            f"{OPERATORS}/{self.name}", head | {"metadata": {"name": self.name}, "spec": {}}
        )

    def related_objects(self) -> list[Json]:
        here = {"namespace": self.namespace, "name": self.name}
        return [
            {"group": "", "resource": "namespaces", "name": self.namespace},
            {"group": "apps", "resource": "deployments"} | here,
            {"group": "shop.example.com", "resource": "components"} | here,
        ]

    def operand(self, replicas: int) -> Json:
        container = {
            "name": self.name,
            "image": os.environ["OPERAND_IMAGE"],
            "command": ["python3", "/app/operand.py", "serve", self.version],
            "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5},
        }
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": self.name, "namespace": self.namespace},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": {"app": self.name}},
                "strategy": {"rollingUpdate": {"maxUnavailable": 0}},
                "template": {
                    "metadata": {"labels": {"app": self.name, "version": self.version}},
                    "spec": {"automountServiceAccountToken": False, "containers": [container]},
                },
            },
        }


def condition(name: str, status: bool, reason: str, message: str, before: Json) -> Json:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    since = before["lastTransitionTime"] if before.get("status") == str(status) else now
    return {
        "type": name,
        "status": str(status),
        "reason": reason,
        "message": message,
        "lastTransitionTime": since,
    }


def component() -> str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--component", required=True, help="The name of its Component and ClusterOperator.")
    return str(parser.parse_args().component)


if __name__ == "__main__":
    Operator(component()).run()
