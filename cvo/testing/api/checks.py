"""The calls by which a test has its operators judged."""

import os
import warnings
from collections.abc import Collection, Mapping, Sequence

from cvo.errors import UsageError
from cvo.kube.resources import CLUSTER_OPERATORS, CLUSTER_VERSIONS
from cvo.objects import Json
from cvo.state.names import DEFAULT_REF
from cvo.testing.api.handles import Update
from cvo.testing.api.objects import ObjectCalls
from cvo.testing.contract.catalog import GENERAL
from cvo.testing.contract.verdicts import Outcome, Report
from cvo.testing.contract.waivers import Waiver
from cvo.testing.errors import ContractError, RolloutError
from cvo.testing.releases import Release, as_list
from cvo.testing.runtime.blocking_session import Harness
from cvo.testing.runtime.rollout import HarnessRollout
from cvo.testing.runtime.samples import read_samples
from cvo.testing.runtime.yaml_objects import Objects, read_objects
from cvo.testing.suite import conformance
from cvo.testing.suite.update_test import UpdateTest


class RuleChecks(ObjectCalls):
    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._test = UpdateTest(self._session)

    def create_samples(self, *samples: Objects) -> None:
        """Creates the custom resources that `check_rules` follows, and waits until the operator is at rest.

        Each is a dict, a file, a folder or a kustomization. With none, they are those of cvo-test.toml.
        """
        __tracebackhide__ = True
        if not (found := read_samples(samples or self._harness.config.samples)):
            raise UsageError("there are no samples: name some, or set `sample` in cvo-test.toml")
        self._check_operators_run()
        self._loop.call(self._test.create_samples(found))
        self._check_stays_up()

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
        samples: Objects | Sequence[Objects] = (),
    ) -> Report:
        """Installs `old`, updates to `new`, injects every fault, and checks the contract.

        With samples, or with no ClusterOperator, it checks the rules G1 to G11 too.
        """
        __tracebackhide__ = True
        config = self._harness.config
        objects = {
            name: read_objects([source]) for name, source in {**config.changes, **(changes or {})}.items()
        }
        given = [samples] if isinstance(samples, str | os.PathLike | Mapping) else samples
        scenario = conformance.Scenario(
            objects,
            {**config.plant, **(plant or {})},
            {*config.skip, *as_list(skip)},
            samples=read_samples(given or config.samples),
        )
        staged = conformance.check_pair(old, new, self._session.setup.runs, scenario.samples)
        is_general = scenario.samples or not conformance.has_cluster_operators(old, staged[0])
        self._await_server()
        runner = conformance.ScenarioRunner(self._session, scenario, self._test if is_general else None)
        self._loop.call(runner.run(old, new, staged))
        self._warn()
        if not is_general:
            return self.check_contract(waivers=waivers, single_node=single_node)
        self._loop.call(conformance.settle(self._session))
        contract, rollouts = self._harness.report(waivers, single_node), list(self._session.rollouts)
        self._loop.call(self._test.finish())
        report = self._checked(contract + self._test.report((*config.waivers, *waivers)), ())
        if not all(rollout.completed for rollout in rollouts):
            raise RolloutError(self._harness.explain(report))
        if len(rollouts) < 2:
            raise RolloutError(f"{self._harness.explain(report)}\n\n{conformance.NO_UPDATE}")
        return report

    def check_rules(self, *rules: str, waivers: Sequence[Waiver] = ()) -> Report:
        """Raises ContractError if an operator breaks one of these of G1 to G11, or if one is not exercised.

        With none named, it checks all that the test has made possible. It runs what the rules need: fresh
        installs in a second cluster, a rollback, and the deletion of the samples.
        """
        __tracebackhide__ = True
        if unknown := sorted(set(map(str, rules)).difference(GENERAL)):
            raise UsageError(f"there is no rule {', '.join(unknown)}; the rules are G1 to G11")
        self._check_operators_run()
        if not (last := self._session.rollouts[-1]).awaited:
            Update(self._loop, last, self._check_result).wait()
        self._test.skip(self._harness.config.skip, "It was skipped")
        self._loop.call(self._test.exercise(rules or GENERAL))
        return self._checked(
            self._test.report((*self._harness.config.waivers, *waivers), rules or GENERAL), rules
        )

    def check_contract(self, *, waivers: Sequence[Waiver] = (), single_node: bool = False) -> Report:
        """Gives operators their time to settle, then raises ContractError if any broke a rule."""
        __tracebackhide__ = True
        self._session.check_no_rollout()
        self._await_server()
        self._loop.call(conformance.settle(self._session))
        report = self._harness.report(waivers, single_node)
        if not report.verdicts:
            if self._has_no_contract():
                raise UsageError(
                    "there is no contract to check: no operator has really run that has a ClusterOperator",
                    "Call `check_rules`, which is for any operator.",
                )
            raise UsageError("there is no contract to check: no operator has really run")
        if report.failures:
            raise ContractError(self._harness.explain(report), report)
        for rollout in self._session.rollouts:
            if not rollout.awaited:  # Or its failure would go unseen.
                Update(self._loop, rollout, self._check_result).wait()
        return report

    async def _read_status(self, operator: str | None) -> Json | None:
        resource = CLUSTER_OPERATORS if operator else CLUSTER_VERSIONS
        return await self._session.client.get(resource, operator or DEFAULT_REF.name)

    def _await_server(self) -> None:
        """Before work that has no time limit of its own, and would retry for ever."""
        __tracebackhide__ = True
        self._deadline().ask("the cluster cannot be reached", lambda: self._read_status(None))

    def _check_result(self, rollout: HarnessRollout) -> None:
        __tracebackhide__ = True
        self._warn()
        if not rollout.completed:
            raise RolloutError(self._harness.explain())
        # No ClusterOperator vouches for the new version, and its pod may have been ready only for a moment.
        is_update = rollout is self._session.rollouts[-1] and self._test.record.installed
        if is_update and self._has_no_contract() and not self._test.record.updated:
            self._loop.call(self._test.after_update(insist=False))
            self._check_stays_up()

    def _has_no_contract(self) -> bool:
        return bool(self._session.plain_operators) and not self._session.under_test()

    def _check_operators_run(self) -> None:
        __tracebackhide__ = True
        self._session.check_no_rollout()
        if not self._session.operators():
            raise UsageError("no operator really runs: `run` its image, and `install` a release first")
        self._await_server()

    def _check_stays_up(self) -> None:
        __tracebackhide__ = True
        report = self._test.report(self._harness.config.waivers, ["G1"])
        if report.failures:
            raise RolloutError(self._harness.explain(Report(tuple(report.failures))))

    def _checked(self, report: Report, required: Collection[str]) -> Report:
        __tracebackhide__ = True
        exercised = {each.rule for each in report.verdicts if each.outcome is not Outcome.NOT_EXERCISED}
        idle = [rule for rule in required if rule not in exercised]
        if idle or not exercised:
            which = ", ".join(idle) or "Every rule"
            raise ContractError(f"{self._harness.explain(report)}\n\n{which} was not exercised", report)
        if report.failures:
            raise ContractError(self._harness.explain(report), report)
        return report

    def _warn(self) -> None:
        for warning in self._harness.new_warnings():
            warnings.warn(warning, stacklevel=2)
