"""The B rules: how an operator installs."""

from cvo.testing.contract.operator_history import (
    Findings,
    OperatorHistory,
    Pass,
    Passed,
    Span,
    Violation,
    quote,
    says,
    version,
)
from cvo.testing.timeline import Entry


def _first_available(story: OperatorHistory, install: Pass) -> Entry | None:
    return next(
        (write for write in story.writes_in(install.span) if says(write, "Available") == "True"), None
    )


def becomes_available(story: OperatorHistory) -> Findings:
    for install in story.passes("install"):
        if _first_available(story, install):
            yield Passed()
        elif install.end and install.stuck:
            last, pods = story.state_at(install.end), story.pods(install.end, story.own_workloads)
            yield Violation(
                f"It never became Available: {quote(last, 'Available')}", (*pods, last, install.end)
            )


def available_after_operands(story: OperatorHistory) -> Findings:
    for install in story.passes("install"):
        if first := _first_available(story, install):
            for ref in sorted(story.operands & story.at(install.span.end, "workload").keys()):
                earlier = story.within(Span(install.start, first), "workload", ref)
                early = Violation(f"It was Available before {ref} had rolled out", (*earlier[-1:], first))
                yield Passed() if any(entry.data.get("rolled_out") for entry in earlier) else early


def installs_its_version(story: OperatorHistory) -> Findings:
    for install in story.passes("install"):
        wanted = install.expected.get("operator")
        for write in story.writes_in(install.span):
            if wanted and (found := version(write)):
                yield (
                    Passed() if found == wanted else Violation(f"It reported {found}, not {wanted}", (write,))
                )


def any_start_order(story: OperatorHistory) -> Findings:
    for install in story.passes("install"):
        pods = story.within(install.span, "pod")
        start = next(
            (p for p in pods if p.data["workload"] in story.own_workloads and p.data["running"]), None
        )
        late = story.within(Span(start, install.span.end), "chain") if start else []
        if late and _first_available(story, install):
            yield Passed()
        elif late and install.stuck:
            yield Violation(
                f"It started before {late[0].name}, and never became Available", (start, late[0], install.end)
            )


def adopts(story: OperatorHistory) -> Findings:
    for install in story.passes("install"):
        states, writes = story.within(install.span, "operator", story.name), story.writes_in(install.span)
        if not states or (writes and writes[0] is states[0]):
            continue
        if writes:
            replaced = Violation(
                "It replaced the ClusterOperator that was made for it", (states[0], writes[0])
            )
            yield Passed() if writes[0].data["uid"] == states[0].data["uid"] else replaced
        elif install.end and install.stuck:
            pods = story.pods(install.end, story.own_workloads)
            if any(pod.data["running"] and not pod.data["restarts"] for pod in pods):
                yield Violation(
                    "It runs, and never wrote to the ClusterOperator made for it", (states[0], *pods)
                )
