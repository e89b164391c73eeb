"""The pytest plugin. It imports the harness only when a test asks for a cluster."""

import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cvo.testing.api.cluster import Cluster

_CLUSTER = pytest.StashKey["Cluster"]()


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


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cvo_thresholds(**seconds): thresholds for this test's cvo_cluster")
    choice = config.getoption("cvo_cluster")
    if not re.fullmatch(r"local|kind|context:.+", choice):
        raise pytest.UsageError(f"--cvo-cluster is {choice}, and must be local, kind or context:NAME")
    if choice.startswith("context:") and config.getoption("numprocesses", None):
        raise pytest.UsageError(
            "a cluster holds one release, so tests on an existing one cannot run under xdist"
        )


@pytest.fixture
def cvo_cluster(request: pytest.FixtureRequest) -> Iterator["Cluster"]:
    """A cluster that has had no release, for this test alone."""
    from cvo.errors import CvoError
    from cvo.testing.api.cluster import Cluster, harness_of
    from cvo.testing.runtime.artifacts import clear
    from cvo.testing.runtime.blocking_session import thresholds_for
    from cvo.testing.runtime.config_file import FILE, Config, read_config

    option, marker = request.config.getoption, request.node.get_closest_marker("cvo_thresholds")
    path = Path(option("cvo_config") or request.config.rootpath / FILE)
    folder = (
        request.config.invocation_params.dir
        / option("cvo_artifacts")
        / re.sub(r"[^\w.-]+", "-", request.node.nodeid).strip("-.")[-200:]
    )
    try:
        config = read_config(path) if option("cvo_config") or path.exists() else Config()
        chosen = {**config.thresholds, **(marker.kwargs if marker else {})}
        thresholds = thresholds_for(option("cvo_cluster"), **chosen).scaled(option("cvo_scale"))
        clear(folder)
        cluster = Cluster(option("cvo_cluster"), thresholds=thresholds, artifacts=folder)
    except CvoError as error:
        raise pytest.fail.Exception(f"{error}\n{error.advice}", pytrace=False) from None
    with cluster:
        request.node.stash[_CLUSTER] = cluster
        harness_of(cluster).configure(config)
        yield cluster


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if (
        report.when == "call"
        and report.failed
        and call.excinfo
        and (cluster := item.stash.get(_CLUSTER, None))
    ):
        from cvo.errors import CvoError
        from cvo.testing.api.cluster import harness_of
        from cvo.testing.errors import ContractError, RolloutError

        if call.excinfo.errisinstance((ContractError, RolloutError)):
            return report  # Its message says it all.
        with suppress(CvoError):
            report.sections.append(("cvo", harness_of(cluster).explain()))
    return report
