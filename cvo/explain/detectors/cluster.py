"""What is wrong with the update as a whole, and with no one blocked object."""

from collections.abc import Iterator

from cvo.explain import evidence
from cvo.explain.detector_context import Analysis, Finding
from cvo.explain.snapshot import POOL
from cvo.explain.walk.node_problems import is_behind, paused_pool
from cvo.objects import CLUSTER_OPERATOR, Identity, condition, explanation, holds
from cvo.state.release_notes import uninstall_began
from cvo.state.timeline import PruneRecord


def paused_pools(analysis: Analysis) -> Iterator[Finding]:
    """OpenShift completes an update without the nodes of a paused pool."""
    snapshot = analysis.snapshot
    if not snapshot.get(Identity(*CLUSTER_OPERATOR, "", "machine-config")):
        return
    for pool in snapshot.ask_all(POOL):
        if (is_behind(pool) or not analysis.complete) and (problem := paused_pool(pool)):
            yield Finding(
                problem.code, f"The {Identity.of(pool)} {problem.state}.", problem.evidence, problem.advice
            )


def unfinished_uninstall(analysis: Analysis) -> Finding:
    snapshot = analysis.snapshot
    lines = [f"It began at {uninstall_began(snapshot.cluster_version)}"]
    if gone := [r.object for r in snapshot.timeline.records if isinstance(r, PruneRecord) and r.is_uninstall]:
        lines.append(f"Deleted so far: {evidence.some(gone)}")
    advice = "Let it finish." if snapshot.writer else "Run `cvo uninstall` again."
    return Finding("Uninstalling", "An uninstall has begun, and has not ended.", tuple(lines), advice)


def of_the_cluster(analysis: Analysis, *, stuck: bool) -> Iterator[Finding]:
    snapshot, live = analysis.snapshot, analysis.snapshot.cluster_version
    if (accepted := condition(live, "ReleaseAccepted")).get("status") == "False":
        summary = "The last release that was offered was refused."
        advice = (
            "Resolve what it names, or override a precondition with force, which history records. "
            "To stay, apply the current release again, or withdraw a request with `cvo upgrade --clear`."
        )
        yield Finding("ReleaseRefused", summary, (explanation(accepted),), advice)
    if holds(live, "Invalid"):
        summary = "Part of the ClusterVersion's spec is ignored."
        message = explanation(condition(live, "Invalid"))
        yield Finding("InvalidSpec", summary, (message,), f"`kubectl edit clusterversion {snapshot.name}`")
    if stuck or not snapshot.history:
        return
    failing = condition(live, "Failing")
    names_an_operator = "cluster operator" in explanation(failing).lower()
    if holds(live, "Failing") and snapshot.writer and not analysis.blocked and not names_an_operator:
        advice = "See the log of the cluster's version operator."
        yield Finding(
            "Failing", "The ClusterVersion says that it is failing.", (explanation(failing),), advice
        )
    elif not (analysis.complete or snapshot.writer or analysis.paused):
        again = "`cvo rollback`" if analysis.rolled_back_from else "the same `cvo apply`"
        yield Finding(
            "NoWriter",
            f"Nothing is in the way of {snapshot.version} now, but nothing is applying it.",
            ("No live process holds the Lease",),
            f"Run {again} again, or start the resident operator.",
        )
