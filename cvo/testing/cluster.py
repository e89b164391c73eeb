"""The cluster that a test drives."""

import copy
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from cvo.cluster.launch import parse_command
from cvo.cluster.operators import Script
from cvo.errors import CvoError, UsageError
from cvo.kube.discovery import Discovery
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS
from cvo.kube.retrying import persist
from cvo.objects import Json, condition, dig, explanation, mappings
from cvo.sync.bootstrap import NAME
from cvo.testing import artifacts, exercise
from cvo.testing.config import Config
from cvo.testing.contract.checker import check_contract
from cvo.testing.contract.terms import Thresholds, Waiver
from cvo.testing.contract.verdicts import Report
from cvo.testing.errors import ContractError, RolloutError, StandInWarning
from cvo.testing.given import Objects, read_objects
from cvo.testing.handles import Faults, Update
from cvo.testing.loop import Loop
from cvo.testing.providers import open_provider
from cvo.testing.releases import Release
from cvo.testing.rollouts import Rollout
from cvo.testing.session import Run, Session, open_session
from cvo.testing.timeline import Timeline


class Cluster:
    """A cluster for one test. The pytest fixture `cvo_cluster` is one; elsewhere, use a `with` block."""

    def __init__(
        self,
        provider: str = "local",
        *,
        thresholds: Thresholds | None = None,
        artifacts: str | os.PathLike[str] | None = None,
    ) -> None:
        """`provider` is `local`, `kind`, or `context:NAME`. A failure writes to the folder `artifacts`."""
        self._artifacts = Path(artifacts).absolute() if artifacts else None
        self._config = Config()
        thresholds = thresholds or default_thresholds(provider)
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cvo-test-")))
            source = open_provider(provider, scratch)
            stack.callback(source.close)
            self._loop = Loop(lambda: open_session(source, scratch, thresholds))
            stack.callback(self._loop.close)
            self._session = self._loop.subject
            self._closing = stack.pop_all()
        self.faults = Faults(self._loop)
        self.kubeconfig: Path | None = source.access.kubeconfig
        """An administrator's, for the test's own clients. None for an existing cluster."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closing.close()

    def run(self, image: str, command: str | Sequence[str], *, version: str | None = None) -> None:
        """Runs that image's containers as a local command, in every release or in that `version` alone.

        On any provider but `local`, the images themselves run.
        """
        if self._session.provider.runs_processes:
            self._session.runs.append(Run(image, parse_command(command, image), version))

    def script(
        self,
        operator: str,
        *,
        delay: float = 0,
        stuck: bool = False,
        unavailable: str | None = None,
        degraded: str | None = None,
        not_upgradeable: str | None = None,
    ) -> None:
        """Has the harness speak for a ClusterOperator from now on. Each text is a bad condition's message."""
        self._session.scripts[operator] = Script(delay, stuck, unavailable, degraded, not_upgradeable)
        self._loop.call(self._session.simulator.replay(operator))

    def given(self, *objects: Objects) -> None:
        """Creates objects, status included, or merges them into those that exist. Each is a dict or path."""
        __tracebackhide__ = True
        self._loop.call(self._session.surroundings.give(read_objects(objects)))

    def install(self, release: Release) -> None:
        __tracebackhide__ = True
        if self._session.rollouts and self.history():
            raise UsageError("this cluster already has a release; use `update`")
        self._start(release, False).wait()

    def update(self, release: Release, *, force: bool = False) -> None:
        __tracebackhide__ = True
        self.start_update(release, force=force).wait()

    def start_update(self, release: Release, *, force: bool = False) -> Update:
        if not self._session.rollouts:
            raise UsageError("there is nothing to update; `install` a release first")
        return self._start(release, force)

    def exercise(
        self,
        old: Release,
        new: Release,
        *,
        changes: Mapping[str, Objects] | None = None,
        plant: Mapping[str, Sequence[str]] | None = None,
        skip: Collection[str] = (),
        waivers: Sequence[Waiver] = (),
        single_node: bool = False,
    ) -> Report:
        """Installs `old`, updates to `new`, injects every fault, and checks the contract."""
        __tracebackhide__ = True
        config = self._config
        objects = {
            name: read_objects([source]) for name, source in {**config.changes, **(changes or {})}.items()
        }
        programme = exercise.Programme(objects, {**config.plant, **(plant or {})}, {*config.skip, *skip})
        self._loop.call(exercise.exercise(self._session, old, new, programme))
        self._warn_of_stand_ins()
        report = self.check_contract(waivers=waivers, single_node=single_node)
        for rollout in self._session.rollouts:
            self._conclude(rollout)
        return report

    def check_contract(self, *, waivers: Sequence[Waiver] = (), single_node: bool = False) -> Report:
        """Gives operators their time to settle, then raises ContractError if any broke a rule."""
        __tracebackhide__ = True
        self._loop.call(exercise.settle(self._session))
        report = self._report(waivers, single_node)
        if not report.verdicts:
            raise UsageError("there is no contract to check: no operator has really run")
        if report.failures:
            raise ContractError(self._explain(str(report), report), report)
        return report

    def wait_for(
        self,
        type: str,
        status: bool | str = True,
        *,
        operator: str | None = None,
        message: str = "",
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """A condition of the ClusterVersion, or of an operator, once it has that status and `message`."""
        __tracebackhide__ = True
        seconds = self._session.thresholds.finish if timeout is None else timeout
        deadline = time.monotonic() + seconds
        while True:
            found = condition({"status": self.status(operator)}, type)
            if found.get("status") == str(status) and message in found.get("message", ""):
                return found
            if time.monotonic() > deadline:
                wanted = f"{type}={status}" + (f" with {message!r}" if message else "")
                actual = f"{found['status']} {explanation(found)}" if found else "absent"
                raise AssertionError(
                    f"after {seconds:g}s, {operator or 'the cluster'} is not {wanted}; it is {actual}"
                )
            time.sleep(0.05)

    def status(self, operator: str | None = None) -> dict[str, Any]:
        """That of the ClusterVersion, or of a ClusterOperator."""
        resource, client = CLUSTER_OPERATORS if operator else CLUSTER_VERSIONS, self._session.client
        return dig(self._loop.call(persist(lambda: client.get(resource, operator or NAME))), "status") or {}

    def history(self) -> list[dict[str, Any]]:
        """Newest first."""
        return mappings(self.status(), "history")

    def get(self, api_version: str, kind: str, name: str, namespace: str = "") -> dict[str, Any] | None:
        async def read() -> Json | None:
            resource = await Discovery(self._session.client).find(api_version, kind)
            if resource and resource.namespaced and not namespace:
                raise UsageError(f"a {kind} has a namespace; name it")
            return resource and await self._session.client.get(resource, name, namespace)

        return self._loop.call(persist(read))

    def timeline(self) -> Timeline:
        return copy.deepcopy(self._loop.call(self._session.timeline()))

    def logs(self, operator: str) -> str:
        return "".join(self._loop.call(artifacts.logs(self._session, operator)).values())

    def _start(self, release: Release, force: bool) -> Update:
        __tracebackhide__ = True
        return Update(self._loop, self._loop.call(self._session.start(release, force=force)), self._conclude)

    def _conclude(self, rollout: Rollout) -> None:
        __tracebackhide__ = True
        self._warn_of_stand_ins()
        if not rollout.completed:
            report = self._report()
            raise RolloutError(self._explain("\n\n".join(map(str, report.failures)), report))

    def _warn_of_stand_ins(self) -> None:
        for rollout in self._session.rollouts:
            while rollout.stand_ins:
                if text := stand_in_warning(rollout.stand_ins.pop()):
                    warnings.warn(text, StandInWarning, stacklevel=2)

    def _report(self, waivers: Sequence[Waiver] = (), single_node: bool = False) -> Report:
        return check_contract(
            self._loop.call(self._session.timeline()),
            thresholds=self._session.thresholds,
            waivers=(*self._config.waivers, *waivers),
            single_node=single_node or self._config.single_node,
        )

    def _explain(self, verdicts: str, report: Report) -> str:
        """The whole account of a failure. It saves the artifacts, and says where."""
        session = self._session
        unfinished = [rollout for rollout in session.rollouts if rollout.ended and not rollout.completed]
        blamed = {*(v.operator for v in report.failures), *(name for r in unfinished for name in r.stuck)}
        tails = self._loop.call(artifacts.log_tails(session, sorted(blamed or exercise.under_test(session))))
        parts = [*(rollout.account() for rollout in unfinished[:1]), tails, verdicts]
        if self._artifacts:
            try:
                self._loop.call(artifacts.save(session, self._artifacts, report))
                parts.append(f"Artifacts: {self._artifacts}")
            except CvoError as error:
                parts.append(str(error))
        return "\n\n".join(filter(None, parts))


def default_thresholds(provider: str) -> Thresholds:
    """Real pods start and stop more slowly than processes."""
    return Thresholds() if provider == "local" else Thresholds(finish=180, settle=60)


def stand_in_warning(crd: str) -> str | None:
    """None for the APIs that the rest of OpenShift would supply."""
    group = crd.partition(".")[2]
    if group == "monitoring.coreos.com" or (
        group.endswith(".openshift.io") and not f".{group}".endswith(".operator.openshift.io")
    ):
        return None
    return (
        f"a schemaless stand-in was made for the CRD {crd}, so nothing is defaulted or validated. "
        "If the operator ships it, add its file with `extra`, or with --add."
    )


def configure(cluster: Cluster, config: Config) -> None:
    """Applies what a configuration file says of every test."""
    cluster._config = config
    if cluster._session.provider.runs_processes:
        cluster._session.runs += config.commands()
    cluster.given(*config.given)


def internals(cluster: Cluster) -> tuple[Loop[Session], Callable[[], Report], Callable[[str, Report], str]]:
    return cluster._loop, cluster._report, cluster._explain
