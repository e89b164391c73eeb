"""Checks a record against G1 to G11, and applies waivers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from cvo.testing.contract.judge import Judge
from cvo.testing.contract.rule_results import Findings
from cvo.testing.contract.verdicts import Outcome, Report, Verdict
from cvo.testing.contract.waivers import Waiver
from cvo.testing.general import operands, running, samples
from cvo.testing.general.record import Operator, Record, Stage


class GeneralRule(NamedTuple):
    title: str
    check: Callable[[Record, Operator], Findings]
    fails: bool = True


RULES = {
    "G1": GeneralRule("Each version starts, passes its probes and stays up", running.stays_up),
    "G2": GeneralRule("None of its requests is forbidden or invalid", running.is_not_refused),
    "G3": GeneralRule("Every sample survives, can be read, and is healthy again", samples.samples_survive),
    "G4": GeneralRule("The update deletes no operand", operands.keeps_operands),
    "G5": GeneralRule("Operand pods restart only for a new image", operands.restarts_only_for_images, False),
    "G6": GeneralRule("The updated cluster equals a fresh install", operands.equals_fresh),
    "G7": GeneralRule("It comes to rest", running.comes_to_rest),
    "G8": GeneralRule("Killed amid its writes, it reaches the same end", operands.survives_kills),
    "G9": GeneralRule("Its CRDs change safely", samples.crds_change_safely),
    "G10": GeneralRule("Deleting the samples finishes, and leaves no operand", samples.deleting_finishes),
    "G11": GeneralRule("The old version works again after a rollback", samples.rollback_works, False),
}
# An operator with a ClusterOperator answers to the contract, so the other rules only warn it.
_FAIL_ANY_OPERATOR = ("G1", "G2")


_STAGES_WITH_LOGS = {
    "G3": ["updated"],
    "G6": ["updated", "fresh"],
    "G8": ["killed"],
    "G10": ["deleted"],
    "G11": ["rolled_back"],
}


def check_record(record: Record, waivers: Sequence[Waiver] = (), only: Collection[str] = RULES) -> Report:
    judge, verdicts = Judge(waivers), []
    for operator in record.operators:
        for code, rule in ((code, rule) for code, rule in RULES.items() if code in only):
            fails = rule.fails and (code in _FAIL_ANY_OPERATOR or not operator.has_cluster_operator)
            verdict = judge.verdict(
                operator.name, code, rule.title, rule.check(record, operator), fails=fails
            )
            for name in _STAGES_WITH_LOGS.get(code, ()):
                when = " in a fresh install" if name == "fresh" else ""
                verdict = _with_errors(verdict, getattr(record, name), operator, when)
            verdicts.append(verdict)
    return Report(tuple(verdicts), judge.unused(lambda code: code in only))


def _with_errors(verdict: Verdict, stage: Stage | None, operator: Operator, when: str) -> Verdict:
    pods = [pod for pod in running.pods_of(stage, operator) if pod.ready] if stage else []
    lines = [f"  {line}" for pod in pods for line in pod.errors]
    if not lines or verdict.outcome not in (Outcome.FAILED, Outcome.WARNED):
        return verdict
    return replace(verdict, evidence=(*verdict.evidence, f"The last errors in its log{when}:", *lines))
