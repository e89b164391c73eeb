"""Peak memory of each command, alone and beside thousands of other people's Deployments."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hack.benchmark.rig import CVO, Figures, applying, cluster, measured, memory_of
from tests.support.clusters import Cluster
from tests.support.manifests import deployment, namespace, operator, write_release

OTHERS = 5000
COMMANDS = ("apply", "start", "explain", "gather")

# Two of ours, so that no name can select them, in two namespaces that others have filled.
_NAMESPACES = ("one", "two")


def crowd(scratch: Path) -> Figures:
    for company, others in (("alone", 0), ("in a crowd", OTHERS)):
        with cluster(scratch) as fresh:
            _fill(fresh, others)
            for command, kibibytes in zip(COMMANDS, _peaks(fresh, scratch / company), strict=True):
                yield f"{command}, {company} [MiB]", kibibytes / 1024


def _fill(fresh: Cluster, count: int) -> None:
    """They are paused, so that the controllers have nothing to do while cvo is measured."""
    for name in _NAMESPACES:
        fresh.create(namespace(name))
    env = [{"name": f"SETTING_{number}", "value": "some value"} for number in range(10)]
    others = (
        deployment(f"other-{number}", _NAMESPACES[number % 2], spec={"paused": True}, env=env)
        for number in range(count)
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fresh.create, others))


def _peaks(fresh: Cluster, folder: Path) -> list[float]:
    """An install, a resident operator's update, and then an update that is stuck on an operator."""

    def release(version: str, simulate: str | None = None) -> Path:
        image = f"app.invalid/app:{version}"
        files = {
            f"10_{ns}": [deployment(f"own-{ns}", ns, image), operator(ns, version)] for ns in _NAMESPACES
        }
        files["10_two"][0] = deployment("own-two", "two", image, simulate=simulate)
        return write_release(folder / version, version, files)

    applied = measured(*applying(fresh, release("1.0.0")))[1]
    resident = fresh.spawn(release("1.0.1"), "--listen=127.0.0.1:0", command="start")
    resident.at_rest()
    started = memory_of(resident, "VmHWM") * 1024
    resident.process.send_signal(signal.SIGTERM)
    resident.wait()
    fresh.spawn(release("1.0.2", "crash")).blocked("own-two", "rash")
    live = ("--kubeconfig", fresh.kubeconfig)
    explained = measured(*CVO, "explain", *live, code=1)[1]
    return [applied, started, explained, measured(*CVO, "gather", *live, "-o", folder / "all.tar.gz")[1]]
