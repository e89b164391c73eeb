"""The example operator, with one fault at a time. Release 1.1.0 brings each fault, unless MENDED is set."""

import os
import time
from contextlib import suppress
from pathlib import Path

from kube import Json
from main import OPERATORS, Condition, Operator, component, condition

NEW = os.environ["RELEASE_VERSION"] != "1.0.0"
MENDED = bool(os.environ.get("MENDED"))


class Credentials(Operator):
    """The new version needs a CA bundle. Mended, it does without one until it comes."""

    has_reported = False

    def report(self, config: Json, count: str, serving: bool, changing: bool, whole: bool) -> None:
        super().report(config, count, serving, changing, whole)
        if whole and not self.has_reported:
            time.sleep(0.2)  # Its first sync fails only after it has said that all is well.
            self.has_reported = True

    def conditions(
        self, config: Json, count: str, available: bool, progressing: bool
    ) -> dict[str, Condition]:
        conditions = super().conditions(config, count, available, progressing)
        if NEW and self.has_reported and not MENDED and not Path(os.environ["CA_BUNDLE"]).exists():
            conditions["Degraded"] = (
                True,
                "CredentialsFailing",
                "2 of 5 credentials requests are failing to sync.",
            )
        return conditions


class Network(Operator):
    """It is innocent. The new version fills in that bundle."""

    def reconcile(self) -> None:
        if NEW:
            head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "trusted-ca"}}
            path = "/api/v1/namespaces/credentials/configmaps/trusted-ca"
            self.kube.apply(path, head | {"data": {"ca-bundle.crt": "a certificate"}})
        super().reconcile()


class Samples(Operator):
    """It has no operand, and no leader election until it is mended. The new version reports only once."""

    has_reported = False

    def leads(self) -> bool:
        return super().leads() if MENDED else True

    def reconcile(self) -> None:
        time.sleep(0.05)
        if MENDED or not (NEW and self.has_reported):
            self.report({}, "", serving=True, changing=False, whole=True)
            self.has_reported = True


class Authentication(Operator):
    """Its route controller owns RouteHealthDegraded, and looks again only after minutes.

    The new version has no such controller. Mended, it removes what that one left.
    """

    def conditions(
        self, config: Json, count: str, available: bool, progressing: bool
    ) -> dict[str, Condition]:
        conditions = super().conditions(config, count, available, progressing)
        for found in self.kube.get(f"{OPERATORS}/{self.name}").get("status", {}).get("conditions", []):
            if found["type"] == "RouteHealthDegraded" and not (NEW and MENDED):
                conditions[found["type"]] = conditions["Degraded"] = True, found["reason"], found["message"]
        return conditions


class Pool(Operator):
    """The new version renders format 3 for every node. Mended, it renders what each node can read."""

    path = "/apis/machineconfiguration.openshift.io/v1/machineconfigpools/master"

    def report(self, config: Json, count: str, serving: bool, changing: bool, whole: bool) -> None:
        pool = self.kube.get(self.path)
        nodes = pool["spec"]["nodes"]
        updated = 0
        for node in nodes:  # One at a time, and never past one that fails.
            if (min(3, node["reads"]) if MENDED else 3 if NEW else 2) > node["reads"]:
                break
            updated += 1
        if updated < len(nodes):
            count = (
                f"pool master is not ready. status: (total: {len(nodes)}, updated: {updated}, unavailable: 1)"
            )
        why = f"Node {nodes[updated]['name']} cannot read format 3." if updated < len(nodes) else ""
        was = next(iter(pool.get("status", {}).get("conditions", [])), {})
        state = condition("NodeDegraded", bool(why), "BadConfiguration" if why else "AsExpected", why, was)
        status = {"machineCount": len(nodes), "updatedMachineCount": updated, "conditions": [state]}
        if status != pool.get("status"):  # The process plays the pool's controller too.
            self.kube.send("PUT", f"{self.path}/status", pool | {"status": status})
        super().report(config, count, serving, changing, whole and updated == len(nodes))

    def related_objects(self) -> list[Json]:
        pools = {"group": "machineconfiguration.openshift.io", "resource": "machineconfigpools", "name": ""}
        return [*super().related_objects(), pools]


class Reboots(Operator):
    """It reboots each node into new kernel arguments. Until it is mended, they do not boot."""

    def report(self, config: Json, count: str, serving: bool, changing: bool, whole: bool) -> None:
        arguments = "root=/dev/absent" if NEW and not MENDED else "root=/dev/sda4"
        down = []
        for node in self.kube.get("/api/v1/nodes?labelSelector=pool=worker")["items"]:
            boots, name = "absent" not in arguments, node["metadata"]["name"]
            status = {"conditions": [{"type": "Ready", "status": "True" if boots else "Unknown"}]}
            with suppress(OSError):  # The process plays the node's part too.
                self.kube.send("PUT", f"/api/v1/nodes/{name}/status", node | {"status": status})
            down += [] if boots else [name]
        count = f"waiting for {', '.join(down)} to reboot" if down else count
        super().report(config, count, serving, changing, whole and not down)


_OPERATORS = {
    "credentials": Credentials,
    "network": Network,
    "samples": Samples,
    "authentication": Authentication,
    "pool": Pool,
    "reboots": Reboots,
    "ingress": Operator,
}
_OPERATORS[component()](component()).run()
