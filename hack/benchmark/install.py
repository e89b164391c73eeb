"""The synthetic release's install, against kubectl and Helm, and where its processor time goes."""

import json
import resource
import shutil
import statistics
import time
from pathlib import Path

import cvo.state
from hack.benchmark import synthetic
from hack.benchmark.bare import bare
from hack.benchmark.rig import (
    CVO,
    SETTLE_SECONDS,
    Figures,
    applying,
    cluster,
    kubectl,
    processor_seconds,
    timed,
)
from tests.support.clusters import Cluster
from tests.support.tools import tool


def install(scratch: Path) -> Figures:
    release = synthetic.write(scratch / "release", "1.0.0")
    # One process waits for them all, which is quicker than one for each.
    rollouts = [f"--filename={file}" for file in sorted(release.glob("*_deployment.yaml"))]
    with cluster(scratch) as fresh:
        _prepare(fresh, scratch)
        program = kubectl(fresh, scratch)
        applied = dict(_measured("kubectl", fresh, *program, "apply", "--server-side", "-f", release))
        waited = timed(*program, "rollout", "status", *rollouts, settle=0)
        yield from (*applied.items(), ("kubectl and waits", applied["kubectl"] + waited))
    chart = scratch / "chart"
    shutil.copytree(release, chart / "templates", ignore=shutil.ignore_patterns("release-metadata"))
    (chart / "Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": "it", "version": "1.0.0"}))
    for flags in ((), ("--wait",), ("--wait=legacy",)):
        with cluster(scratch) as fresh:
            _prepare(fresh, scratch)
            helm = (
                "env",
                f"KUBECACHEDIR={scratch / 'cache'}",
                tool("helm"),
                "--kubeconfig",
                fresh.kubeconfig,
            )
            yield from _measured(" ".join(("helm", *flags)), fresh, *helm, "install", "it", chart, *flags)
    with cluster(scratch) as fresh:
        _prepare(fresh, scratch)
        yield "bare", bare(fresh.kubeconfig, release)
    with cluster(scratch) as fresh:
        yield from _measured("install", fresh, *applying(fresh, release))
    # With no cluster to go to, it ends where the first request would be.
    stopping = (*CVO, "apply", "--payload", release, "--kubeconfig", scratch / "absent")
    yield "install, start-up", statistics.median(timed(*stopping, code=2, settle=0) for _ in range(3))
    yield "help", statistics.median(timed(*CVO, "--help", settle=0) for _ in range(9))


def _prepare(fresh: Cluster, scratch: Path) -> None:
    """The others are given the CRDs that cvo must create for itself."""
    timed(*kubectl(fresh, scratch), "create", "-f", Path(cvo.state.__file__).with_name("crds"), settle=0)


def _measured(name: str, fresh: Cluster, *command: object) -> Figures:
    time.sleep(SETTLE_SECONDS)
    theirs, ours = processor_seconds(fresh), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    yield name, timed(*command, settle=0)
    yield f"{name}, its CPU", sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - ours
    yield f"{name}, cluster's CPU", processor_seconds(fresh) - theirs
