"""Nine real add-ons as one release, against the script of kubectl that it replaces."""

import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from cvo.objects import CRD, JOB, WORKLOADS
from cvo.payload.task import Task
from cvo.testenv.binaries import find_programs
from hack.benchmark.rig import CVO, RELEASES, Figures, applying, cluster, has_real_releases, measured, timed
from tests.support.addons import ADDONS, unpack
from tests.support.components import offline

STEPS = {"install": "old", "update": "new"}
Commands = Iterator[list[object]]


def addons(scratch: Path) -> Figures:
    if not has_real_releases("The stack of add-ons"):
        return
    os.environ["PATH"] += f"{os.pathsep}{find_programs()}"
    folder = unpack(RELEASES.parent, scratch)
    for contender, waiting in {"kubectl": _all_waits, "kubectl, short": _rollouts}.items():
        with cluster(scratch) as fresh:
            kubectl = ("kubectl", "--kubeconfig", fresh.kubeconfig, "--cache-dir", scratch / contender)
            for step, age in STEPS.items():
                lines = (shlex.join(map(str, [*kubectl, *words])) for words in _script(folder, age, waiting))
                yield f"add-ons {step}, {contender}", timed("sh", "-ec", "\n".join(lines))
    with cluster(scratch) as fresh:
        diff = (*CVO, "diff", "--kubeconfig", fresh.kubeconfig, "--prune", "--payload")
        for step, age in STEPS.items():
            release = folder / f"{age}.toml"
            seconds, kibibytes = measured(*applying(fresh, release, "--prune"))
            yield f"add-ons {step}", seconds
            yield f"add-ons {step}, memory [MiB]", kibibytes / 1024
            yield f"add-ons {step}, empty diff", timed(*diff, release, settle=0)


def _script(folder: Path, age: str, waiting: Callable[[list[Task]], Commands]) -> Commands:
    """It applies each add-on as its makers say to, and waits at the end of each run level."""
    tasks = offline(folder / f"{age}.toml").tasks
    for level in dict.fromkeys(level for level, _ in ADDONS.values()):
        for name, (own_level, namespace) in ADDONS.items():
            if own_level == level:
                own = [task for task in tasks if task.component == name]
                yield from _applying(folder / name / age, namespace, own, installing=age == "old")
        yield from waiting([task for task in tasks if task.level == str(level)])


def _applying(path: Path, namespace: str | None, tasks: list[Task], *, installing: bool) -> Commands:
    apply: list[object] = ["apply", "--server-side", "--force-conflicts"]
    if namespace and installing:
        yield ["create", "namespace", namespace]
    for job in (task for task in tasks if task.type == JOB and not installing):
        yield ["-n", job.namespace, "delete", "--ignore-not-found", "job", job.name]
    if (path / "setup").is_dir():
        yield [*apply, "-f", path / "setup"]
        yield _established(tasks)
    flag = "-k" if (path / "kustomization.yaml").exists() else "-f"
    # Only Argo CD's file names no namespace, and kubectl refuses -n for one that names several.
    yield [*apply, flag, path, *(["-n", namespace] if namespace == "argocd" else [])]


def _all_waits(tasks: list[Task]) -> Commands:
    """For those of cvo's gates that kubectl can wait for too."""
    yield _established([task for task in tasks if task.component != "kube-prometheus"])  # Its own are.
    yield from _rollouts(tasks)
    for job in (task for task in tasks if task.type == JOB):
        end = "delete" if job.component == "ingress-nginx" else "condition=Complete"  # Its TTL is 0.
        yield ["-n", job.namespace, "wait", f"--for={end}", f"job/{job.name}"]


def _rollouts(tasks: list[Task]) -> Commands:
    for task in (task for task in tasks if task.type in WORKLOADS):
        if (task.component, task.kind) != ("vault", "StatefulSet"):  # kubectl refuses to wait for OnDelete.
            yield ["-n", task.namespace, "rollout", "status", f"{task.kind}/{task.name}"]


def _established(tasks: list[Task]) -> list[object]:
    return ["wait", "--for=condition=Established", *(f"crd/{t.name}" for t in tasks if t.type == CRD)]
