"""The pytest plugin. It imports the harness only when a test asks for a cluster."""

import math
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cvo.testing.api.cluster import Cluster
    from cvo.testing.runtime.providers import ClusterChoice, Provider
    from cvo.testing.runtime.shared_cluster import SharedCluster

_CLUSTER = pytest.StashKey["Cluster"]()
_SHARED: "pytest.StashKey[SharedCluster]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cvo")
    group.addoption(
        "--cvo-cluster", default="local", metavar="WHICH", help="local (default), kind, or context:NAME"
    )
    group.addoption(
        "--cvo-config", metavar="FILE", help="default: cvo-test.toml in the root directory, if it exists"
    )
    group.addoption(
        "--cvo-artifacts", default="cvo-artifacts", metavar="DIR", help="where failures leave their files"
    )
    group.addoption("--cvo-scale", default=1.0, type=float, metavar="N", help="multiplies every threshold")
    group.addoption("--cvo-kubernetes", metavar="1.MINOR", help="the cluster's version, from 1.29 to 1.34")
    group.addoption(
        "--cvo-isolate",
        action="store_true",
        default=None,
        help="give each pod a network and mounts of its own, and probe it",
    )
    group.addoption(
        "--cvo-host-network",
        action="store_false",
        default=None,
        dest="cvo_isolate",
        help="run pods on the host's network, unprobed",
    )
    group.addoption("--cvo-keep", action="store_true", help="leave the cluster of each failed test up")
    shared = "tests use one cluster, which is put back as it was after each"
    group.addoption("--cvo-shared", action="store_true", help=shared)
    parser.addini("cvo_shared", shared, type="bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cvo_thresholds(**seconds): thresholds for this test's cvo_cluster")
    choice = config.getoption("cvo_cluster")
    if not re.fullmatch(r"local|kind|context:.+", choice):
        raise pytest.UsageError(f"--cvo-cluster is {choice}, and must be local, kind or context:NAME")
    if choice.startswith("context:") and config.getoption("numprocesses", None):
        raise pytest.UsageError(
            "a cluster holds one release, so tests on an existing one cannot run under xdist"
        )
    if choice.startswith("context:") and config.getoption("cvo_shared"):
        raise pytest.UsageError(
            "--cvo-shared deletes all that is new in the cluster, so it needs --cvo-cluster local or kind"
        )
    if not 0 < (scale := config.getoption("cvo_scale")) < math.inf:
        raise pytest.UsageError(f"--cvo-scale is {scale:g}, and must be a positive number")
    if config.getoption("cvo_kubernetes") or config.getoption("cvo_keep"):
        from cvo.errors import CvoError
        from cvo.testing.runtime.providers import ClusterChoice

        try:
            ClusterChoice(choice, config.getoption("cvo_kubernetes"), config.getoption("cvo_keep"))
        except CvoError as error:
            raise pytest.UsageError(f"{error}\n{error.advice}".strip()) from None


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> Generator[None, None, None]:
    """After Ctrl-C, it is in here that pytest tears down the last test."""
    shared = session.config.stash.get(_SHARED, None)
    try:
        if shared:
            shared.end_after_this_test()
        return (yield)
    finally:
        if shared:
            shared.close()


@contextmanager
def _provider(config: pytest.Config, choice: "ClusterChoice") -> Iterator["Provider"]:
    from cvo.testing.runtime.providers import open_provider
    from cvo.testing.runtime.shared_cluster import SharedCluster

    start = partial(open_provider, choice)
    is_shared = config.getoption("cvo_shared") or config.getini("cvo_shared")
    if is_shared and not choice.provider.startswith("context:"):
        with config.stash.setdefault(_SHARED, SharedCluster(start)).borrow() as provider:
            yield provider
    else:
        with TemporaryDirectory(prefix="cvo-test-") as scratch, closing(start(Path(scratch))) as provider:
            yield provider


@pytest.fixture
def cvo_cluster(request: pytest.FixtureRequest) -> Iterator["Cluster"]:
    """A cluster that has had no release, for this test alone."""
    from cvo.errors import CvoError
    from cvo.testing.api.cluster import Cluster, harness_of
    from cvo.testing.runtime.artifacts import clear
    from cvo.testing.runtime.blocking_session import thresholds_for
    from cvo.testing.runtime.config_file import FILE, Config, read_config
    from cvo.testing.runtime.providers import ClusterChoice

    option, marker = request.config.getoption, request.node.get_closest_marker("cvo_thresholds")
    path = Path(option("cvo_config") or request.config.rootpath / FILE)
    folder = (
        request.config.invocation_params.dir
        / option("cvo_artifacts")
        / re.sub(r"[^\w.-]+", "-", request.node.nodeid).strip("-.")[-200:]
    )
    with ExitStack() as stack:
        try:
            config = read_config(path) if option("cvo_config") or path.exists() else Config()
            chosen = {**config.thresholds, **(marker.kwargs if marker else {})}
            thresholds = thresholds_for(option("cvo_cluster"), **chosen).scaled(option("cvo_scale"))
            clear(folder)
            minor = option("cvo_kubernetes") or (None if ":" in option("cvo_cluster") else config.kubernetes)
            choice = ClusterChoice(option("cvo_cluster"), minor, option("cvo_keep"))
            provider = stack.enter_context(_provider(request.config, choice))
            cluster = stack.enter_context(
                Cluster(provider, thresholds=thresholds, artifacts=folder, isolate=option("cvo_isolate"))
            )
        except CvoError as error:
            raise pytest.fail.Exception(f"{error}\n{error.advice}", pytrace=False) from None
        request.node.stash[_CLUSTER] = cluster
        harness_of(cluster).configure(config)
        yield cluster


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    cluster = item.stash.get(_CLUSTER, None)
    if report.when in ("setup", "call") and report.failed and call.excinfo and cluster:
        from cvo.errors import CvoError
        from cvo.testing.api.cluster import harness_of
        from cvo.testing.errors import ContractError, RolloutError

        harness = harness_of(cluster)
        if not call.excinfo.errisinstance((ContractError, RolloutError)):  # Their messages say it all.
            with suppress(CvoError):
                report.sections.append(("cvo", harness.explain()))
        if item.config.getoption("cvo_keep"):
            report.sections.append(("cvo-keep", harness.session.provider.keep()))
    return report
