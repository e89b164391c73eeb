"""The install of OpenShift 4.20.0 and the update to 4.22.0, against a bare loop."""

from pathlib import Path

from hack.benchmark.bare import bare
from hack.benchmark.rig import RELEASES, Figures, applying, cluster, has_real_releases, timed

STEPS = {"4.20.0 install": "4.20.0.tar.xz", "4.22.0 update": "4.22.0.tar.xz"}


def real(scratch: Path) -> Figures:
    if not has_real_releases("The apply of real releases"):
        return
    with cluster(scratch) as fresh:
        for step, file in STEPS.items():
            yield f"{step}, bare", bare(fresh.kubeconfig, RELEASES / file)
    with cluster(scratch) as fresh:
        for step, file in STEPS.items():
            yield step, timed(*applying(fresh, RELEASES / file, "--stand-ins"))
