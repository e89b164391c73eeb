import itertools
import os
from pathlib import Path

import pytest
from hypothesis import settings

from cvo.cluster import kind
from cvo.errors import UsageError
from tests.support.clusters import local_cluster
from tests.support.manifests import config_map, namespace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_numbers = itertools.count()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes each file, and one takes all that needs kind, so that clusters are shared."""
    # The slowest go first, or one worker would end the run alone.
    items.sort(key=lambda item: item.path.parent.name not in ("e2e", "incidents", "testing"))
    for item in items:
        group = "kind" if item.get_closest_marker("kind") else f"{item.path.parent.name}-{item.path.stem}"
        if group == "kind" or not {"cvo_cluster", "own_cluster", "project", "run_pytest"}.intersection(
            item.fixturenames
        ):
            item.add_marker(pytest.mark.xdist_group(group))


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


@pytest.fixture
def name():
    return f"test-{next(_numbers)}"


@pytest.fixture
def ns(cluster, name):
    cluster.apply(namespace(name))
    return name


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
