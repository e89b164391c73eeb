"""The terms on which a timeline is judged."""

import re
from dataclasses import dataclass, fields, replace


@dataclass(frozen=True, slots=True, kw_only=True)
class Thresholds:
    """In seconds. The defaults suit operators that run as local processes."""

    finish: float = 60
    """For an operator to install or update. machine-config gets three times as long."""
    settle: float = 15
    """For it to come to rest after a rollout, or to recover from a fault."""
    excuse: float = 4
    """An update that is shorter, and was not held, need not report Progressing."""
    blip: float = 20
    """On a single node, a shorter loss of health during an update is waived."""
    flap: float = 4
    """A shorter spell of Degraded was no lasting problem."""
    hold: float = 1.5
    """How long a rollout or a run level is held, and a quiet cluster is watched."""
    overlap: float = 3
    """How long the old operator pod outlives the start of the new."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < float("inf"):
                raise ValueError(
                    f"the threshold {each.name} must be a positive number of seconds, not {value!r}"
                )

    def scaled(self, factor: float) -> "Thresholds":
        return replace(self, **{each.name: getattr(self, each.name) * factor for each in fields(self)})

    def finish_for(self, operator: str) -> float:
        return self.finish * (3 if operator == "machine-config" else 1)


@dataclass(frozen=True, slots=True)
class Waiver:
    """Excuses the violations of a rule. `matching`, a regular expression, narrows it by their text."""

    rule: str
    reason: str
    operator: str | None = None
    matching: str = ""

    def __post_init__(self) -> None:
        from cvo.testing.contract.checker import RULES

        if self.rule not in RULES:
            raise ValueError(f'there is no rule "{self.rule}" to waive')
        if not isinstance(self.reason, str) or not self.reason.strip():
            raise ValueError(f"the waiver of {self.rule} needs a reason, such as a link to the bug")
        try:
            re.compile(self.matching)
        except re.error as error:
            raise ValueError(f"the waiver of {self.rule} has a bad pattern in matching: {error}") from None

    def covers(self, operator: str, rule: str, text: str) -> bool:
        return (
            self.rule == rule and self.operator in (None, operator) and bool(re.search(self.matching, text))
        )
