"""Nine real add-ons as one release, against the script of kubectl that it replaces."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from cvo.objects import CRD, JOB, WORKLOADS
from cvo.payload.task import Task
from cvo.testenv.binaries import find_programs
from hack.benchmark.rig import CVO, RELEASES, Figures, applying, cluster, has_real_releases, measured, timed
from tests.support.addons import ADDONS, unpack
from tests.support.components import offline

STEPS = {"install": "old", "update": "new"}


def addons(scratch: Path) -> Figures:
    if not has_real_releases("The stack of add-ons"):
        return
    os.environ["PATH"] += f"{os.pathsep}{find_programs()}"
    folder = unpack(RELEASES.parent, scratch)
    with cluster(scratch) as fresh:
        kubectl = [
            find_programs() / "kubectl",
            "--kubeconfig",
            fresh.kubeconfig,
            "--cache-dir",
            scratch / "cache",
        ]
        for step, age in STEPS.items():
            lines = (shlex.join(map(str, [*kubectl, *words])) for words in _script(folder, age))
            yield f"add-ons {step}, kubectl", timed("sh", "-ec", "\n".join(lines))
    with cluster(scratch) as fresh:
        for step, age in STEPS.items():
            seconds, kibibytes = measured(*applying(fresh, folder / f"{age}.toml", "--prune"))
            yield f"add-ons {step}", seconds
            yield f"add-ons {step}, memory [MiB]", kibibytes / 1024
            diff = (
                *CVO,
                "diff",
                "--kubeconfig",
                fresh.kubeconfig,
                "--payload",
                folder / f"{age}.toml",
                "--prune",
            )
            yield f"add-ons {step}, empty diff", timed(*diff, settle=0)


def _script(folder: Path, age: str) -> Iterator[list[object]]:
    """It applies each add-on as its makers say to, and waits at the end of each run level."""
    tasks = offline(folder / f"{age}.toml").tasks
    for level in dict.fromkeys(level for level, _ in ADDONS.values()):
        for name, (own_level, namespace) in ADDONS.items():
            if own_level == level:
                own = [task for task in tasks if task.component == name]
                yield from _applying(folder / name / age, namespace, own, installing=age == "old")
        for task in (task for task in tasks if task.level == str(level) and task.type in WORKLOADS):
            if (
                task.component != "vault" or task.kind == "Deployment"
            ):  # kubectl refuses to wait for OnDelete.
                yield ["-n", task.namespace, "rollout", "status", f"{task.kind}/{task.name}"]


def _applying(
    path: Path, namespace: str | None, tasks: list[Task], *, installing: bool
) -> Iterator[list[object]]:
    apply: list[object] = ["apply", "--server-side", "--force-conflicts"]
    if namespace and installing:
        yield ["create", "namespace", namespace]
    for job in (task for task in tasks if task.type == JOB and not installing):
        yield ["-n", job.namespace, "delete", "--ignore-not-found", "job", job.name]
    if (path / "setup").is_dir():
        yield [*apply, "-f", path / "setup"]
        yield ["wait", "--for=condition=Established", *(f"crd/{t.name}" for t in tasks if t.type == CRD)]
    flag = "-k" if (path / "kustomization.yaml").exists() else "-f"
    # Only Argo CD's file names no namespace, and kubectl refuses -n for one that names several.
    yield [*apply, flag, path, *(["-n", namespace] if namespace == "argocd" else [])]
