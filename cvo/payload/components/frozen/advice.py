"""Says which value to set, for each field that cannot be frozen. It tries the values first."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cvo.payload.components.frozen.chart_copy import ChartCopy
from cvo.payload.components.frozen.examine import MADE_UP, Examiner, Finding
from cvo.payload.components.frozen.nearby_values import Value, nearby_values
from cvo.payload.components.programs import RENDERED, RenderError
from cvo.payload.errors import Problem
from cvo.payload.field_paths import spelled

_MAX_TRIALS = 16
_MAX_NAMED = 4
_TEMPLATE = re.compile(r"[^\s(/]*/((?:charts/[^/\s]+/)*templates/[^\s:]+)")


class Adviser:
    def __init__(self, examiner: Examiner, copy: ChartCopy) -> None:
        self._examiner, self._copy, self._texts = examiner, copy, copy.texts
        self._left: dict[str, Sequence[Finding] | None] = {}
        """For each value tried, what is still at fault. None if the chart does not render."""

    def on_findings(self, findings: Sequence[Finding]) -> Iterator[Problem]:
        for finding in findings:
            manifest, field, why = finding
            template = manifest.file.path.removesuffix(RENDERED).removeprefix(f"{self._copy.chart.shown}/")
            what = (
                f"{spelled(field)} of {manifest.identity}" if field else f"whether it has {manifest.identity}"
            )
            advice = self._advice(template, finding)
            yield Problem(manifest.file.path, manifest.line, f"{what} {why}. {advice}")

    def on_error(self, error: RenderError) -> str:
        """For a chart that stops on what a lookup has found."""
        advice = self._advice(match[1] if (match := _TEMPLATE.search(str(error))) else "", None)
        return f"the chart needs `lookup`. {advice}. With a stand-in for what it looks up, {error}"

    def _advice(self, template: str, finding: Finding | None) -> str:
        values = nearby_values(self._texts, template, finding.field if finding else ())
        # To turn something off comes last, since the user may want it.
        for value in sorted(values, key=lambda each: each.default is True):
            if self._settles(value, finding):
                choice = f" to {_other(value)}" if isinstance(value.default, bool) else ""
                return f"Set .Values.{value.name}{choice}"
        if near := [each for each in values if each.is_near or each.default in (None, "")][:_MAX_NAMED]:
            names = ", ".join(f".Values.{each.name}" for each in near)
            return f"No single value was found that settles it. The template reads {names}"
        return "No value was found that settles it"

    def _settles(self, value: Value, finding: Finding | None) -> bool:
        if value.name not in self._left and len(self._left) < _MAX_TRIALS:
            self._left[value.name] = None
            with suppress(RenderError):
                found = self._examiner.examine(self._copy.with_set(f"{value.name}={_other(value)}"))
                self._left[value.name] = found.findings if found.is_valid else None
        if (left := self._left.get(value.name)) is None:
            return False
        # While something is made up, lookups are not examined.
        if (not finding or finding.why != MADE_UP) and any(each.why == MADE_UP for each in left):
            return False
        return not finding or all(each.place != finding.place for each in left)


def _other(value: Value) -> str:
    return str(not value.default).lower() if isinstance(value.default, bool) else "cvo-trial-value-1"
