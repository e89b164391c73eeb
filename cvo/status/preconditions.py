"""Whether a cluster may move from the release that it has to another."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from semver import Version

from cvo.objects import Json, condition, dig, holds, mappings
from cvo.payload.release import DEFAULT_VERSION
from cvo.status.conditions import Condition
from cvo.status.history import last_completed
from cvo.status.upgradeable import has_overrides

DOWNGRADE = "ClusterVersionRollback"


@dataclass(frozen=True, slots=True)
class PreconditionResult:
    check: str
    reason: str
    message: str
    blocks: bool = True
    advice: str = ""
    """For a terminal. The message keeps to upstream's words, which clients parse."""

    def __str__(self) -> str:
        return f'Precondition "{self.check}" failed because of "{self.reason}": {self.message}'


def check(
    cluster_version: Json, target: str, previous: Collection[str], blocker: Condition | None
) -> list[PreconditionResult]:
    """`previous` lists the versions that the target declares it can be reached from."""
    desired = dig(cluster_version, "status", "desired") or {}
    current = _parse(desired.get("version"))
    if current is None:
        message = f'the current version "{desired.get("version") or ""}" is not a semantic version'
        return [PreconditionResult(DOWNGRADE, "InvalidCurrentVersion", message, blocks=False)]
    wanted = Version.parse(target)
    may_hop = desired["version"] in (*previous, DEFAULT_VERSION)
    return [
        *_rollback(current, wanted, desired, mappings(cluster_version, "status", "history")),
        *(() if may_hop else _giant_hop(current, wanted)),
        *(_upgradeable(current, wanted, cluster_version, blocker) if blocker else ()),
    ]


def recommended(cluster_version: Json, target: str) -> list[PreconditionResult]:
    """What the update service makes of a request. It never blocks."""

    def warning(reason: str, message: str) -> list[PreconditionResult]:
        return [PreconditionResult("ClusterVersionRecommendedUpdate", reason, message, blocks=False)]

    if any(
        offer.get("version") == target for offer in mappings(cluster_version, "status", "availableUpdates")
    ):
        return []
    step = f"from {dig(cluster_version, 'status', 'desired', 'version')} to {target}"
    if entry := _conditional(cluster_version, target):
        verdict = condition({"status": entry}, "Recommended")
        status, reason, message = (str(verdict.get(key, "")) for key in ("status", "reason", "message"))
        if not verdict:
            return warning(
                "UnknownConditionType",
                f"Update {step} has a conditional entry, but no Recommended condition.",
            )
        if status == "False":
            return warning(reason, f"Update {step} is not recommended:\n\n{message}")
        return (
            []
            if status == "True"
            else warning(reason, f"Update {step} is Recommended={status}: {reason}: {message}")
        )
    unknown, retrieved = (
        f"the recommended status of updating {step} is unknown.",
        condition(cluster_version, "RetrievedUpdates"),
    )
    if not dig(cluster_version, "spec", "channel"):
        return warning("NoChannel", f"Configured channel is unset, so {unknown}")
    if not retrieved:
        return warning("UnknownUpdate", f"No RetrievedUpdates, so {unknown}")
    if retrieved.get("status") == "True":
        unknown = f"the update {step} is probably neither recommended nor supported."
    return warning(
        "UnknownUpdate",
        f"RetrievedUpdates={retrieved.get('status')} ({retrieved.get('reason', '')}), so {unknown}",
    )


def with_accepted_risks(text: str, cluster_version: Json, target: str) -> str:
    """Adds the risks that apply and that spec.desiredUpdate.acceptRisks names."""
    entry = _conditional(cluster_version, target)
    if condition({"status": entry}, "Recommended").get("reason") != "AllExposedRisksAccepted":
        return text
    exposed = (
        risk
        for risk in mappings(entry, "risks")
        if condition({"status": risk}, "Applies").get("status") != "False"
    )
    opening = f"{text}; It" if text else f"The target release {dig(entry, 'release', 'image')}"
    return (
        f"{opening} is exposed to the risks [{','.join(risk['name'] for risk in exposed)}] which were all "
        "explicitly accepted by the cluster administrator."
    )


def _conditional(cluster_version: Json, target: str) -> Json | None:
    entries = mappings(cluster_version, "status", "conditionalUpdates")
    return next((entry for entry in entries if dig(entry, "release", "version") == target), None)


def describe(results: Sequence[PreconditionResult], *, forced: bool = False) -> str:
    text = str(results[0]) if len(results) == 1 else "".join(f"\n* {result}" for result in results)
    if len(results) > 1:
        text = f"Multiple precondition checks failed:{text}"
    return f"Forced through blocking failures: {text}" if forced and blocks(results) else text


def blocks(results: Iterable[PreconditionResult]) -> bool:
    return any(result.blocks for result in results)


def _parse(text: object) -> Version | None:
    return Version.parse(text) if isinstance(text, str) and Version.is_valid(text) else None


def _minor(version: Version) -> tuple[int, int]:
    return version.major, version.minor


def _rollback(
    current: Version, target: Version, desired: Json, history: list[Json]
) -> Iterator[PreconditionResult]:
    if target >= current:
        return
    others = (e for e in history if any(e.get(key) != desired.get(key) for key in ("version", "image")))
    entry = next(others, {})
    previous = _parse(entry.get("version"))
    if previous is None:
        ending = ", and the cluster has no previous Semantic Version"
    elif target != previous:
        ending = (
            f", and the only supported rollback is to the cluster's previous version {previous} "
            f"({entry.get('image')})"
        )
    elif _minor(target) != _minor(current):
        ending = (
            " and matches the cluster's previous version, but rollbacks that change major or minor "
            "versions are not recommended"
        )
    else:
        return
    message = f"{target} is less than the current target {current}{ending}"
    advice = "Give the payload a version, with --version." if str(target) == DEFAULT_VERSION else ""
    if any(entry.get("version") == str(target) for entry in history) and not advice:
        advice = f"To go back, see `cvo rollback --to {target} --dry-run`."
    yield PreconditionResult(DOWNGRADE, "LowDesiredVersion", message, advice=advice)


def _giant_hop(current: Version, target: Version) -> Iterator[PreconditionResult]:
    advice = (
        f'Go through the releases between, or list {current} under "previous" in its release-metadata '
        "or cvo.toml."
    )
    if target.major > current.major:
        if current.major == 4 and _minor(target) == (5, 0):
            return
        also = " or to 5.0" if (current.major, target.major) == (4, 5) else ""
        yield PreconditionResult(
            "ClusterVersionGiantHop",
            "MajorVersionUpdate",
            f"{target} has a larger major version than the current target {current} ({target.major} > "
            f"{current.major}), and only updates within the current major version{also} are supported.",
            advice=advice,
        )
    elif target.major == current.major and target.minor > current.minor + 1:
        yield PreconditionResult(
            "ClusterVersionGiantHop",
            "MultipleMinorVersionsUpdate",
            f"{target} is more than one minor version beyond the current target {current} "
            f"({target.major}.{target.minor} > {current.major}.({current.minor}+1)), and only updates "
            "within the current minor version or to the next minor version are supported.",
            advice=advice,
        )


def _upgradeable(
    current: Version, target: Version, live: Json, blocker: Condition
) -> Iterator[PreconditionResult]:
    name = "ClusterVersionUpgradeable"
    if _minor(target) > _minor(current):
        advice = ""
        if blocker.reason == "ClusterVersionUpdating":
            advice = f"Complete {current} first. Corrected contents may have that same version."
        yield PreconditionResult(name, blocker.reason, blocker.message, advice=advice)
    elif has_overrides(live.get("spec") or {}):
        message = (
            f"Retarget from {current} to {target} is not blocked by ClusterVersionOverridesSet. "
            "Unmanaged objects will not be updated, and will block the next minor or major update."
        )
        yield PreconditionResult(name, "ClusterVersionOverridesSet", message, blocks=False)
    elif _minor(target) == _minor(current) and holds(live, "Progressing"):
        history = mappings(live, "status", "history") or [{}]
        start = _parse((last_completed(history) or history[-1]).get("version"))
        if start and _minor(start) < _minor(current):
            step = "major" if start.major < current.major else "minor"
            message = (
                f"Retarget to {target} while a {step} version update from {start} to {current} is in progress"
            )
            yield PreconditionResult(
                name, f"{step.title()}VersionClusterUpdateInProgress", message, blocks=False
            )
