"""What `cvo test` does: the conformance scenario, the general rules, and their verdicts."""

import glob
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import semver

from cvo.errors import UsageError
from cvo.objects import Identity
from cvo.payload.build import manifests_in, split_new_name
from cvo.payload.options import LoadOptions
from cvo.redact import Redactor
from cvo.testing import releases
from cvo.testing.contract.verdicts import Outcome, Verdict
from cvo.testing.errors import NoNewPodError
from cvo.testing.releases import Release
from cvo.testing.runtime.artifacts import clear
from cvo.testing.runtime.blocking_session import Harness, thresholds_for
from cvo.testing.runtime.config_file import Config, ReleaseConfig
from cvo.testing.runtime.map_images import Run
from cvo.testing.runtime.providers import ClusterChoice
from cvo.testing.runtime.rollout import HarnessRollout
from cvo.testing.runtime.samples import read_samples
from cvo.testing.runtime.setup import Setup
from cvo.testing.runtime.staging import Staged
from cvo.testing.runtime.yaml_objects import read_objects
from cvo.testing.suite import compare_with_fresh, conformance
from cvo.testing.suite.update_test import DELETE, FRESH_INSTALL, ROLLBACK, UpdateTest

_TITLES = {
    "kill-operator": "A new pod runs after the operator is killed",
    "install": "The old release installs",
    "update": "The update completes",
    "rules": "At least one rule is exercised",
    FRESH_INSTALL: "The updated objects equal a fresh install's",
}


@dataclass(frozen=True, slots=True)
class SuiteResult:
    verdicts: tuple[Verdict, ...]
    text: str

    @property
    def failed(self) -> bool:
        return any(verdict.outcome is Outcome.FAILED for verdict in self.verdicts)


@dataclass(frozen=True, slots=True)
class Suite:
    """What one run of `cvo test` was asked for."""

    config: Config
    sources: tuple[LoadOptions, LoadOptions]
    cluster: ClusterChoice
    scale: float
    artifacts: Path
    log: Callable[[str], None]

    def run(self) -> SuiteResult:
        config = self.config
        old = _release(config, config.old, self.sources[0], None)
        new = _release(config, config.new, self.sources[1], old.version)
        changes = {operator: read_objects([path]) for operator, path in config.changes.items()}
        scenario = conformance.Scenario(
            changes, config.plant, config.skip, self.log, read_samples(config.samples)
        )
        read_objects(config.given)
        runs = self._runs(old, new)
        staged = conformance.check_pair(
            old,
            new,
            [*config.commands(), *runs] if self.cluster.provider == "local" else [],
            scenario.samples,
        )
        clear(self.artifacts)

        changed = {Identity.of(obj) for objects in changes.values() for obj in objects}
        with self._harness(self.cluster, runs) as harness:
            result, objects, left = self._exercise(harness, scenario, (old, new), staged, changed)
            if self.cluster.keep:
                result = replace(result, text=f"{result.text}\n{harness.session.provider.keep()}")
        if objects is None:
            return result
        with self._harness(replace(self.cluster, keep=False), runs, harness.session.redactor) as harness:
            equal = self._compare(harness, new, objects, changed, left)
        return SuiteResult((*result.verdicts, equal), f"{result.text}\n{equal}")

    def _runs(self, old: Release, new: Release) -> list[Run]:
        """Those of one release alone."""
        config = self.config
        if self.cluster.provider != "local":
            return []
        for source, flag in ((config.old, "--run-from"), (config.new, "--run-to")):
            if not (source.runs or config.commands()):
                raise UsageError(
                    "nothing says how to run the operator", f"Pass --run IMAGE=COMMAND, or {flag}."
                )
        return [*config.commands(config.old, old.version), *config.commands(config.new, new.version)]

    @contextmanager
    def _harness(
        self, cluster: ClusterChoice, runs: list[Run], redactor: Redactor | None = None
    ) -> Iterator[Harness]:
        self.log(f"Starting the cluster: {cluster.provider}")
        thresholds = thresholds_for(cluster.provider, **self.config.thresholds).scaled(self.scale)
        setup = Setup(list(runs), script_unmapped=True, needs_images=True, redactor=redactor or Redactor())
        with closing(Harness(cluster, thresholds, self.artifacts, setup)) as harness:
            harness.configure(self.config)
            yield harness

    def _exercise(
        self,
        harness: Harness,
        scenario: conformance.Scenario,
        pair: tuple[Release, Release],
        staged: tuple[Staged, Staged],
        changed: set[Identity],
    ) -> tuple[SuiteResult, compare_with_fresh.LiveObjects | None, list[str]]:
        """With the release's objects, if a ClusterOperator's are to be compared, and what is left behind."""
        loop, session, config = harness.loop, harness.session, self.config
        test = UpdateTest(session, self.log)
        try:
            loop.call(conformance.ScenarioRunner(session, scenario, test).run(*pair, staged))
        except NoNewPodError as error:
            so_far, killed = harness.report(), _verdict("kill-operator", Outcome.FAILED, str(error))
            return SuiteResult((*so_far.verdicts, killed), f"{harness.explain(so_far)}\n{killed}"), None, []
        loop.call(conformance.settle(session))
        contract = harness.report()
        install = session.rollouts[0]
        update = session.rollouts[1] if len(session.rollouts) > 1 else None
        steps = [_completion("install", install), _completion("update", update)]
        updated = all(verdict.outcome is Outcome.PASSED for verdict in steps)
        objects, left = None, loop.call(compare_with_fresh.leftovers(session)) if updated else []
        if not session.under_test():
            session.context.warnings += left
        elif updated and FRESH_INSTALL not in config.skip:
            objects = loop.call(compare_with_fresh.snapshot(session, changed))
        else:
            why = "It was skipped" if updated else "It needs an update"
            steps.append(_verdict(FRESH_INSTALL, Outcome.NOT_EXERCISED, why))

        if self.cluster.keep and (contract.failures or test.report(config.waivers).failures):
            test.skip((ROLLBACK, DELETE), "--keep left the cluster as the failure found it")
        loop.call(test.finish())
        if self.cluster.keep:
            loop.call(test.restore_samples())
        report = contract + test.report(config.waivers)
        for warning in harness.new_warnings():
            self.log(f"warning: {warning}")
        if scripted := sorted(session.scripts.keys() - config.neighbours.keys()):
            names = ", ".join(scripted)
            self.log(f"warning: these operators were scripted, since no run maps their images: {names}")
        result = SuiteResult((*report.verdicts, *steps), str(report))
        if all(each.outcome is Outcome.NOT_EXERCISED for each in report.verdicts):
            nothing = _verdict("rules", Outcome.FAILED, "None was exercised, so the run shows nothing")
            result = SuiteResult((*result.verdicts, nothing), f"{harness.explain(report)}\n{nothing}")
        elif result.failed:
            result = replace(result, text=harness.explain(report))
        elif update is None:  # What stopped the run was waived.
            untried = _verdict("update", Outcome.FAILED, conformance.NO_UPDATE)
            verdicts = tuple(untried if each.rule == "update" else each for each in result.verdicts)
            result = SuiteResult(verdicts, f"{harness.explain(report)}\n{untried}")
        return result, objects, left

    def _compare(
        self,
        harness: Harness,
        new: Release,
        objects: compare_with_fresh.LiveObjects,
        changed: set[Identity],
        left: list[str],
    ) -> Verdict:
        self.log(f"Installing {new.version} in a new cluster, to compare")
        loop, session = harness.loop, harness.session
        rollout = loop.call(session.start(new))
        loop.call(rollout.wait())
        if rollout.completed:
            fresh = loop.call(compare_with_fresh.snapshot(session, changed))
            problems = compare_with_fresh.differences(objects, fresh, session.redactor)
        else:
            problems = [harness.explain()]
        outcome = Outcome.FAILED if problems else Outcome.WARNED if left else Outcome.PASSED
        return _verdict(FRESH_INSTALL, outcome, "\n".join([*problems, *left]))


def _verdict(step: str, outcome: Outcome, detail: str = "") -> Verdict:
    return Verdict("release", step, _TITLES[step], outcome, detail)


def _completion(step: str, rollout: HarnessRollout | None) -> Verdict:
    if rollout is None:
        return _verdict(step, Outcome.NOT_EXERCISED, "It needs an install that works")
    if rollout.completed:
        return _verdict(step, Outcome.PASSED)
    return _verdict(step, Outcome.FAILED, rollout.failure_message())


def _release(config: Config, source: ReleaseConfig, options: LoadOptions, earlier: str | None) -> Release:
    checkout = manifests_in(options.source).resolve().parent
    extra = []
    for pattern, otherwise in config.add:
        in_checkout = glob.glob(split_new_name(pattern)[0], root_dir=checkout)  # noqa: PTH207
        extra.append((checkout if in_checkout else otherwise) / pattern)
    following = str(semver.Version.parse(earlier).bump_minor()) if earlier else "1.0.0"
    release = releases.read_release(options, source.version, otherwise=following, extra=extra)
    if release.version == earlier:
        if source.version:
            raise UsageError(f"both releases have the version {earlier}")
        release = releases.read_release(options, following, extra=extra)
    for name, level in config.neighbours.items():
        release = release.with_neighbour(name, level)
    for image, pullspec in source.images.items():
        release = release.with_image(image, pullspec)
    return release
