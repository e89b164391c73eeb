"""The B rules: how an operator installs."""

from cvo.testing.contract.operator_history import (
    Breach,
    Findings,
    Kept,
    Pass,
    Span,
    Story,
    quote,
    says,
    version,
)
from cvo.testing.timeline import Entry


def _first_available(story: Story, install: Pass) -> Entry | None:
    return next(
        (write for write in story.writes_in(install.span) if says(write, "Available") == "True"), None
    )


def becomes_available(story: Story) -> Findings:
    for install in story.passes("install"):
        if _first_available(story, install):
            yield Kept()
        elif install.end and install.stuck:
            last, pods = story.state_at(install.end), story.pods(install.end, story.own_workloads)
            yield Breach(f"It never became Available: {quote(last, 'Available')}", (*pods, last, install.end))


def available_after_operands(story: Story) -> Findings:
    for install in story.passes("install"):
        if first := _first_available(story, install):
            for ref in sorted(story.operands & story.at(install.span.end, "workload").keys()):
                earlier = story.within(Span(install.start, first), "workload", ref)
                early = Breach(f"It was Available before {ref} had rolled out", (*earlier[-1:], first))
                yield Kept() if any(entry.data.get("rolled_out") for entry in earlier) else early


def installs_its_version(story: Story) -> Findings:
    for install in story.passes("install"):
        wanted = install.expected.get("operator")
        for write in story.writes_in(install.span):
            if wanted and (found := version(write)):
                yield Kept() if found == wanted else Breach(f"It reported {found}, not {wanted}", (write,))


def any_start_order(story: Story) -> Findings:
    for install in story.passes("install"):
        pods = story.within(install.span, "pod")
        start = next(
            (p for p in pods if p.data["workload"] in story.own_workloads and p.data["running"]), None
        )
        late = story.within(Span(start, install.span.end), "chain") if start else []
        if late and _first_available(story, install):
            yield Kept()
        elif late and install.stuck:
            yield Breach(
                f"It started before {late[0].name}, and never became Available", (start, late[0], install.end)
            )


def adopts(story: Story) -> Findings:
    for install in story.passes("install"):
        states, writes = story.within(install.span, "operator", story.name), story.writes_in(install.span)
        if not states or (writes and writes[0] is states[0]):
            continue
        if writes:
            replaced = Breach("It replaced the ClusterOperator that was made for it", (states[0], writes[0]))
            yield Kept() if writes[0].data["uid"] == states[0].data["uid"] else replaced
        elif install.end and install.stuck:
            pods = story.pods(install.end, story.own_workloads)
            if any(pod.data["running"] and not pod.data["restarts"] for pod in pods):
                yield Breach(
                    "It runs, and never wrote to the ClusterOperator made for it", (states[0], *pods)
                )
