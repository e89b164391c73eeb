"""One operator's install-and-update test, as a whole pytest run, on the local cluster and on kind."""

import shutil
import sys
from pathlib import Path

from cvo.errors import UsageError
from cvo.testenv import kind
from hack.benchmark.rig import Figures, timed


def harness(scratch: Path) -> Figures:
    test = shutil.copy(Path(__file__).with_name("one_operator.py"), scratch / "test_one.py")
    pytest = (sys.executable, "-m", "pytest", test, "--rootdir", scratch, "--cvo-cluster")
    yield "test, local", timed(*pytest, "local")
    try:
        kind.find_engine()
    except UsageError as error:
        print(f"The test on kind is not measured: {error}", file=sys.stderr)
        return
    timed("examples/operator/build")
    yield "test, kind", timed(*pytest, "kind")
