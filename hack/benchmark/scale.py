"""Time and memory for each manifest, at the synthetic release's size and at ten times that."""

import sys
from pathlib import Path

from hack.benchmark import synthetic
from hack.benchmark.rig import Figures, applying, cluster, timed

# A child's peak starts from its parent's, so the parent must be small.
_WEIGH = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def scale(scratch: Path) -> Figures:
    weigh = (sys.executable, "-S", "-c", _WEIGH, peak := scratch / "peak")
    for times in (1, 10):
        with cluster(scratch) as fresh:
            for step, version in (("install", "1.0.0"), ("update", "1.1.0")):
                release = synthetic.write(scratch / f"{version}x{times}", version, scale=times)
                manifests = len(list(release.glob("*.yaml")))
                yield (
                    f"{step} x{times}, each [ms]",
                    1000 * timed(*weigh, *applying(fresh, release)) / manifests,
                )
                yield f"{step} x{times}, each [KiB]", int(peak.read_text()) / manifests
