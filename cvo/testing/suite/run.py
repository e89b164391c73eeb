"""What `cvo test` does: the conformance scenario, then the comparison with a fresh install."""

import glob
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import semver

from cvo.errors import UsageError
from cvo.objects import Identity
from cvo.payload.build import manifests_in, split_new_name
from cvo.testing import releases
from cvo.testing.contract.verdicts import Outcome, Verdict
from cvo.testing.releases import Release
from cvo.testing.runtime.artifacts import clear
from cvo.testing.runtime.blocking_session import Harness, thresholds_for
from cvo.testing.runtime.config_file import Config, ReleaseConfig
from cvo.testing.runtime.rollout import HarnessRollout
from cvo.testing.runtime.yaml_objects import read_objects
from cvo.testing.suite import compare_with_fresh, conformance

FRESH_INSTALL = "fresh-install"

_TITLES = {
    "install": "The old release installs",
    "update": "The update completes",
    FRESH_INSTALL: "The updated objects equal a fresh install's",
}


@dataclass(frozen=True, slots=True)
class SuiteResult:
    verdicts: tuple[Verdict, ...]
    text: str

    @property
    def failed(self) -> bool:
        return any(verdict.outcome is Outcome.FAILED for verdict in self.verdicts)


def run_test(
    config: Config, provider: str, scale: float, artifacts: Path, log: Callable[[str], None]
) -> SuiteResult:
    old = _release(config, config.old, "--from", None)
    new = _release(config, config.new, "--to", old.version)
    changes = {operator: read_objects([path]) for operator, path in config.changes.items()}
    scenario = conformance.Scenario(changes, config.plant, config.skip, log)
    thresholds = thresholds_for(provider, **config.thresholds).scaled(scale)
    read_objects(config.given)
    conformance.check_pair(old, new)
    runs = []
    if provider == "local":
        runs = [*config.commands(config.old, old.version), *config.commands(config.new, new.version)]
        for source, flag in ((config.old, "--run-from"), (config.new, "--run-to")):
            if not (source.runs or config.commands()):
                raise UsageError(
                    "nothing says how to run the operator", f"Pass --run IMAGE=COMMAND, or {flag}."
                )

    clear(artifacts)

    @contextmanager
    def fresh_cluster() -> Iterator[Harness]:
        log(f"Starting the cluster: {provider}")
        with closing(Harness(provider, thresholds, artifacts)) as harness:
            harness.configure(config)
            harness.session.add_runs(runs)
            harness.session.script_unmapped_operators()
            yield harness

    changed = {Identity.of(obj) for objects in changes.values() for obj in objects}
    with fresh_cluster() as harness:
        loop, session = harness.loop, harness.session
        loop.call(conformance.ScenarioRunner(session, scenario).run(old, new))
        loop.call(conformance.settle(session))
        report, rollouts = harness.report(), session.rollouts
        for warning in harness.new_warnings():
            log(f"warning: {warning}")
        if scripted := sorted(session.scripts.keys() - config.neighbours.keys()):
            names = ", ".join(scripted)
            log(f"warning: these operators were scripted, since no run maps their images: {names}")
        steps = [
            _completion(step, rollout) for step, rollout in zip(_TITLES, [*rollouts, None][:2], strict=False)
        ]
        updated = all(verdict.outcome is Outcome.PASSED for verdict in steps)
        text = str(report) if updated and not report.failures else harness.explain(report)
        if not updated or FRESH_INSTALL in config.skip:
            skipped = _verdict(
                FRESH_INSTALL, Outcome.NOT_EXERCISED, "It was skipped" if updated else "It needs an update"
            )
            return SuiteResult((*report.verdicts, *steps, skipped), text)
        objects = loop.call(compare_with_fresh.snapshot(session, changed))
        redactor = session.redactor  # It knows both releases.
        left = loop.call(compare_with_fresh.leftovers(session))

    with fresh_cluster() as harness:
        log(f"Installing {new.version} in a new cluster, to compare")
        loop, session = harness.loop, harness.session
        rollout = loop.call(session.start(new))
        loop.call(rollout.wait())
        if rollout.completed:
            problems = compare_with_fresh.differences(
                objects, loop.call(compare_with_fresh.snapshot(session, changed)), redactor
            )
        else:
            problems = [harness.explain()]
    outcome = Outcome.FAILED if problems else Outcome.WARNED if left else Outcome.PASSED
    equal = _verdict(FRESH_INSTALL, outcome, "\n".join([*problems, *left]))
    return SuiteResult((*report.verdicts, *steps, equal), f"{text}\n{equal}")


def _verdict(step: str, outcome: Outcome, detail: str = "") -> Verdict:
    return Verdict("release", step, _TITLES[step], outcome, detail)


def _completion(step: str, rollout: HarnessRollout | None) -> Verdict:
    if rollout is None:
        return _verdict(step, Outcome.NOT_EXERCISED, "It needs an install")
    if rollout.completed:
        return _verdict(step, Outcome.PASSED)
    return _verdict(step, Outcome.FAILED, rollout.failure_message())


def _release(config: Config, source: ReleaseConfig, flag: str, earlier: str | None) -> Release:
    if source.folder is None:
        raise UsageError(f"{flag} is needed", "It names a folder of manifests, a checkout, or a release.")
    checkout = manifests_in(source.folder).resolve().parent
    extra = []
    for pattern, otherwise in config.add:
        in_checkout = glob.glob(split_new_name(pattern)[0], root_dir=checkout)  # noqa: PTH207
        extra.append((checkout if in_checkout else otherwise) / pattern)
    following = str(semver.Version.parse(earlier).bump_minor()) if earlier else "1.0.0"
    version = source.version or (None if releases.is_payload(source.folder) else following)
    release = Release.from_folder(source.folder, version, extra=extra)
    if release.version == earlier:
        if source.version:
            raise UsageError(f"both releases have the version {earlier}")
        release = Release.from_folder(source.folder, following, extra=extra)
    for name, level in config.neighbours.items():
        release = release.with_neighbour(name, level)
    for image, pullspec in source.images.items():
        release = release.with_image(image, pullspec)
    return release
