import itertools
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings

from cvo.errors import UsageError
from cvo.testenv import kind
from cvo.testenv.binaries import find_programs
from tests.support.clusters import kind_cluster, local_cluster
from tests.support.examples import build_images
from tests.support.manifests import config_map, namespace
from tests.support.tools import tool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_CLUSTERS = {"control_plane", "own_cluster", "cvo_cluster"}
_SLOWEST = {"e2e", "incidents", "model", "testing"}
_numbers = itertools.count()


def pytest_configure(config):
    """With no core to spare, a Go program's idle threads only spin and wake. Children inherit both limits."""
    if getattr(config, "workerinput", {}).get("workercount", 0) > os.cpu_count():
        os.environ.setdefault("GOMAXPROCS", "1")
        with suppress(OSError):  # Only Linux has it.
            Path("/proc/self/timerslack_ns").write_text("1000000")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """One worker takes each file, so that clusters are shared.

    On kind, one takes the tests of the shared cluster, and another those that start their own.
    """
    if not os.environ.get("CVO_SLOW_TESTS"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    for item in items:
        if item.get_closest_marker("kind") or _CLUSTERS.intersection(item.fixturenames):
            item.add_marker(pytest.mark.cluster)
        if item.get_closest_marker("kind"):
            shares = {"shared_kind", "installed"}.intersection(item.fixturenames)
            item.add_marker(pytest.mark.xdist_group("kind-shared" if shares else "kind-own"))
        elif not {"cvo_cluster", "own_cluster", "project", "run_pytest"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))
    # The slowest go first, and the files with no cluster last, or one worker would end the run alone.
    with_cluster = {item.path for item in items if item.get_closest_marker("cluster")}
    items.sort(key=lambda item: (item.path not in with_cluster, item.path.parent.name not in _SLOWEST))


def pytest_runtest_setup(item):
    if item.get_closest_marker("kind"):
        try:
            kind.find_engine()
        except UsageError as error:
            why = f"the tests on kind did not run: {error}. See docs/kind.md"
            pytest.fail(why) if os.environ.get("CVO_REQUIRE_KIND") else pytest.skip(why)


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("shared")) as cluster:
        cluster.roll("0.0.0", {"00_first": config_map("first")})
        yield cluster


@pytest.fixture
def cluster(control_plane):
    """A cluster that has had no release. Tests share its control plane, so each works under `ns`."""
    control_plane.forget_release()
    yield control_plane
    control_plane.stop_runs()


@pytest.fixture
def own_cluster(tmp_path):
    """For a test that needs an untouched cluster, or spoils one."""
    with local_cluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def image_builds():
    """Futures of image names. They are built while the shared kind cluster starts."""
    with ThreadPoolExecutor(1) as pool:
        yield {"examples": pool.submit(build_images), "cvo": pool.submit(_build_cvo_image)}


def _build_cvo_image():
    image = "cvo.invalid/cvo:test"
    bases = {"BASE": os.environ.get("CVO_EXAMPLE_BASE"), "BUILDER": os.environ.get("CVO_IMAGE_BUILDER")}
    flags = [f"--build-arg={name}={base}" for name, base in bases.items() if base]
    command = [kind.find_engine(), "build", "--file=Containerfile", f"--tag={image}", *flags, "."]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return image


@pytest.fixture(scope="session")
def shared_kind(image_builds, tmp_path_factory):
    """Starting one is slow. A module loads its images, and ends by removing its pods and its release."""
    with kind_cluster(tmp_path_factory.mktemp("kind"), []) as cluster:
        yield cluster


@pytest.fixture
def name():
    return f"test-{next(_numbers)}"


@pytest.fixture
def ns(cluster, name):
    cluster.apply(namespace(name))
    return name


@pytest.fixture
def run(cluster, ns, tmp_path):
    """Runs kubectl or helm, with an object as its input."""

    def run(program, *args, obj=None):
        path = tool("helm") if program == "helm" else find_programs() / program
        env = {"HOME": str(tmp_path), "KUBECONFIG": str(cluster.kubeconfig), "PATH": os.environ["PATH"]}
        done = subprocess.run(
            [path, "-n", ns, *args], input=json.dumps(obj), env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def group(name):
    return f"{name}.example.com"


@pytest.fixture(scope="session")
def reference():
    """Real OpenShift releases, and what upstream made of them. They are not part of the repository."""
    folder = Path(os.environ.get("CVO_REFERENCE_DATA") or Path(__file__).parents[2] / "shared")
    if not (folder / "releases").is_dir():
        missing = f"no real releases in {folder}; set CVO_REFERENCE_DATA"
        pytest.fail(missing) if os.environ.get("CVO_REQUIRE_REFERENCE_DATA") else pytest.skip(missing)
    return folder
