"""The B rules: how an operator installs."""

from cvo.testing.contract.operator_history import OperatorHistory, RolloutRecord, Span
from cvo.testing.contract.read_status import describe, status_of, version
from cvo.testing.contract.rule import INSTALL, Rule
from cvo.testing.contract.rule_results import Findings, Passed, Violation
from cvo.testing.timeline import Entry


def _first_available(history: OperatorHistory, install: RolloutRecord) -> Entry | None:
    writes = history.writes_in(install.span)
    return next((write for write in writes if status_of(write, "Available") == "True"), None)


def becomes_available(history: OperatorHistory) -> Findings:
    for install in history.rollouts("install"):
        if _first_available(history, install):
            yield Passed()
        elif install.end and install.stuck:
            last, pods = history.state_at(install.end), history.pods(install.end, history.own_workloads)
            text = f"It never became Available: {describe(last, 'Available')}"
            yield Violation(text, (*pods, last, install.end))


def available_after_operands(history: OperatorHistory) -> Findings:
    for install in history.rollouts("install"):
        if first := _first_available(history, install):
            for ref in sorted(history.operands & history.at(install.span.end, "workload").keys()):
                earlier = history.within(Span(install.start, first), "workload", ref)
                early = Violation(f"It was Available before {ref} had rolled out", (*earlier[-1:], first))
                yield Passed() if any(entry.data.get("rolled_out") for entry in earlier) else early


def installs_its_version(history: OperatorHistory) -> Findings:
    for install in history.rollouts("install"):
        wanted = install.expected.get("operator")
        for write in history.writes_in(install.span):
            if wanted and (found := version(write)):
                text = f"It reported {found}, not {wanted}"
                yield Passed() if found == wanted else Violation(text, (write,))


def any_start_order(history: OperatorHistory) -> Findings:
    for install in history.rollouts("install"):
        pods = history.within(install.span, "pod")
        start = next(
            (p for p in pods if p.data["workload"] in history.own_workloads and p.data["running"]), None
        )
        late = history.within(Span(start, install.span.end), "chain") if start else []
        if late and _first_available(history, install):
            yield Passed()
        elif late and install.stuck:
            text = f"It started before {late[0].name}, and never became Available"
            yield Violation(text, (start, late[0], install.end))


def adopts(history: OperatorHistory) -> Findings:
    for install in history.rollouts("install"):
        states, writes = (
            history.within(install.span, "operator", history.name),
            history.writes_in(install.span),
        )
        if not states or (writes and writes[0] is states[0]):
            continue
        if writes:
            replaced = Violation(
                "It replaced the ClusterOperator that was made for it", (states[0], writes[0])
            )
            yield Passed() if writes[0].data["uid"] == states[0].data["uid"] else replaced
        elif install.end and install.stuck:
            pods = history.pods(install.end, history.own_workloads)
            if any(pod.data["running"] and not pod.data["restarts"] for pod in pods):
                text = "It runs, and never wrote to the ClusterOperator made for it"
                yield Violation(text, (states[0], *pods))


RULES = {
    "B1": Rule("It becomes Available", becomes_available, INSTALL),
    "B2": Rule(
        "It is first Available after its operands roll out", available_after_operands, "an operand", False
    ),
    "B3": Rule("It installs at the release's version", installs_its_version, INSTALL, False),
    "B4": Rule("It copes with any start order", any_start_order, "another component that starts later"),
    "B5": Rule("It adopts the ClusterOperator that was made for it", adopts, INSTALL),
}
