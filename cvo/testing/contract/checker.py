"""Checks a timeline against every rule, and applies waivers."""

from collections.abc import Sequence

from cvo.testing.contract.catalog import RULES
from cvo.testing.contract.operator_history import OperatorHistory, operators_under_test
from cvo.testing.contract.rule_results import Pending, Violation
from cvo.testing.contract.thresholds import Thresholds
from cvo.testing.contract.verdicts import Outcome, Report, Verdict
from cvo.testing.contract.waivers import Waiver
from cvo.testing.timeline import Timeline
from cvo.text import one_line

_MAX_VIOLATIONS = 3


def check_contract(
    timeline: Timeline,
    *,
    thresholds: Thresholds | None = None,
    waivers: Sequence[Waiver] = (),
    single_node: bool = False,
) -> Report:
    """A verdict for each rule and each operator that is not scripted."""
    verdicts: list[Verdict] = []
    used: set[Waiver] = set()
    for name in operators_under_test(timeline):
        history = OperatorHistory(timeline, name, thresholds or Thresholds())
        verdicts += [_verdict(history, rule, waivers, used, single_node) for rule in RULES]
    return Report(tuple(verdicts), tuple(waiver for waiver in waivers if waiver not in used))


def _verdict(
    history: OperatorHistory, code: str, waivers: Sequence[Waiver], used: set[Waiver], single_node: bool
) -> Verdict:
    rule = RULES[code]
    findings = list(rule.check(history))
    pending = Pending() in findings
    by_outcome: dict[Outcome, dict[str, Violation]] = {}
    for violation in (finding for finding in findings if isinstance(finding, Violation)):
        covering = [waiver for waiver in waivers if waiver.covers(history.name, code, violation.text)]
        used.update(covering)
        blip = "a blip on a single node" if violation.blip and single_node else ""
        waived = covering[0].reason if covering else blip
        severity = Outcome.FAILED if rule.fails and not violation.minor else Outcome.WARNED
        text = one_line(f"{violation.text} (waived: {waived})" if waived else violation.text)
        by_outcome.setdefault(Outcome.WAIVED if waived else severity, {}).setdefault(text, violation)
    if worst := next((outcome for outcome in Outcome if outcome in by_outcome), None):
        texts, first = list(by_outcome[worst])[:_MAX_VIOLATIONS], next(iter(by_outcome[worst].values()))
        entries = sorted({id(e): e for e in first.evidence if e}.values(), key=history.position)
        evidence = tuple(map(history.timeline.line, entries))
        return Verdict(history.name, code, rule.title, worst, "\n".join(texts), evidence, pending)
    if pending or not findings:
        why = "The timeline ends too soon to tell" if pending else f"It needs {rule.needs}"
        return Verdict(history.name, code, rule.title, Outcome.NOT_EXERCISED, why, pending=pending)
    return Verdict(history.name, code, rule.title, Outcome.PASSED)
