"""Time and memory for each manifest, at the synthetic release's size and at ten times that."""

from pathlib import Path

from hack.benchmark import synthetic
from hack.benchmark.rig import Figures, applying, cluster, measured


def scale(scratch: Path) -> Figures:
    for times in (1, 10):
        with cluster(scratch) as fresh:
            for step, version in (("install", "1.0.0"), ("update", "1.1.0")):
                release = synthetic.write(scratch / f"{version}x{times}", version, scale=times)
                manifests = len(list(release.glob("*.yaml")))
                seconds, kibibytes = measured(*applying(fresh, release))
                yield f"{step} x{times}, each [ms]", 1000 * seconds / manifests
                yield f"{step} x{times}, each [KiB]", kibibytes / manifests
