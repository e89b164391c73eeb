"""The checker's results, and their text form."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from cvo.testing.contract.catalog import GENERAL
from cvo.testing.contract.waivers import Waiver
from cvo.text import one_line


class Outcome(StrEnum):
    FAILED = "failed"
    WARNED = "warned"
    WAIVED = "waived"
    PASSED = "passed"
    NOT_EXERCISED = "not exercised"


@dataclass(frozen=True, slots=True)
class Verdict:
    operator: str
    rule: str
    title: str
    outcome: Outcome
    detail: str = ""
    """What broke the rule, or what would exercise it."""
    evidence: tuple[str, ...] = ()
    """The lines of the timeline that show it."""
    pending: bool = False
    """A longer timeline could still change the outcome."""

    def __str__(self) -> str:
        head = f"{self.outcome.upper()} {self.operator} {self.rule}: {self.title}"
        return "\n".join(
            [one_line(head), *(f"  {line}" for line in (*self.detail.splitlines(), *self.evidence))]
        )


@dataclass(frozen=True, slots=True)
class Report:
    verdicts: tuple[Verdict, ...]
    unused_waivers: tuple[Waiver, ...] = ()

    @property
    def failures(self) -> list[Verdict]:
        return self.having(Outcome.FAILED)

    def having(self, outcome: Outcome) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.outcome is outcome]

    def __add__(self, other: "Report") -> "Report":
        return Report(self.verdicts + other.verdicts, self.unused_waivers + other.unused_waivers)

    def verdict(self, operator: str, rule: str) -> Verdict:
        return {(verdict.operator, verdict.rule): verdict for verdict in self.verdicts}[operator, rule]

    def __str__(self) -> str:
        shown = [*self.having(Outcome.WAIVED), *self.having(Outcome.WARNED), *self.failures]
        lines = [*map(one_line, self._general_lines())]
        if lines:
            lines.append("")
        lines += [f"{verdict}\n" for verdict in shown]
        lines += [f"warning: the waiver of {waiver.rule} excused nothing" for waiver in self.unused_waivers]
        for operator in dict.fromkeys(verdict.operator for verdict in self.verdicts):
            own = [verdict for verdict in self.verdicts if verdict.operator == operator]
            counts = Counter(verdict.outcome for verdict in own)
            line = ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])
            skipped = " ".join(verdict.rule for verdict in own if verdict.outcome is Outcome.NOT_EXERCISED)
            lines.append(one_line(f"{operator}: {line}" + (f" ({skipped})" if skipped else "")))
        return "\n".join(lines)

    def _general_lines(self) -> Iterator[str]:
        """Their reader has written no assertion, and so is told what each rule covered, or lacked."""
        lacking: dict[tuple[str, str], list[str]] = {}
        for each in (verdict for verdict in self.verdicts if verdict.rule in GENERAL):
            if each.outcome is Outcome.PASSED:
                yield f"passed {each.operator} {each.rule}: {each.title}. {each.detail}".rstrip(". ")
            elif each.outcome is Outcome.NOT_EXERCISED:
                lacking.setdefault((each.operator, each.detail), []).append(each.rule)
        for (operator, why), rules in lacking.items():
            yield f"not exercised {operator} {' '.join(rules)}: {why}"
