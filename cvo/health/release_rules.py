"""Judges an object by the release's own rule for its kind, and says what the rule has read."""

import json
import re
from collections.abc import Iterator
from typing import Any

from cvo.health.check_types import Health, State
from cvo.health.conventions import by_conventions
from cvo.objects import Json
from cvo.payload import cel
from cvo.payload.health_rules import CURRENT, FAILED, IN_PROGRESS, HealthRule

_STATES = {IN_PROGRESS: State.IN_PROGRESS, FAILED: State.FAILED, CURRENT: State.CURRENT}
_STRING_OR_FIELD = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.?])([a-z]\w*(?:\.\??\w+\b(?!\())+)""")
_MAX_EXPRESSION = 200
_MAX_VALUE = 80


def by_rule(rule: HealthRule, live: Json) -> Health:
    """Unknown if an expression cannot be evaluated, whatever the later ones would say."""
    # A watch drops these, and the verdict must not depend on how the object was read.
    live = live | {"metadata": {k: v for k, v in live["metadata"].items() if k != "managedFields"}}
    lacking: dict[str, None] = {}
    for key, expression in rule.expressions.items():
        try:
            result = cel.evaluate(expression, live)
        except cel.ExpressionError as error:
            why = f"its rule's {key} cannot be evaluated: {error}"
            return Health(State.UNKNOWN, "; ".join([why, *_values(expression, live)]))
        if isinstance(result, cel.Missing):
            lacking[f"{_missing_field(expression, live, result.key)} is missing"] = None
        elif result:
            return _health(_STATES[key], f"{key} is true", expression, live, *lacking)
    return _health(State.IN_PROGRESS, f"{CURRENT} is not true", rule.current, live, *lacking)


def _health(state: State, verdict: str, expression: str, live: Json, *lacking: str) -> Health:
    facts = [*lacking, *_values(expression, live)]
    # The values in a list of conditions are not among the facts, and its messages say the most.
    if state is not State.CURRENT and "conditions" in expression:
        said = by_conventions(live)
        if said.state in (State.IN_PROGRESS, State.FAILED):
            facts.append(said.why)
    quoted = _shortened(" ".join(expression.split()), _MAX_EXPRESSION)
    return Health(state, "; ".join([f"its rule's {verdict} ({quoted})", *facts]))


def _values(expression: str, live: Json) -> Iterator[str]:
    """Outside the status, a string may be a password."""
    for path in _fields(expression):
        found, value = _follow(live, path)
        if found == len(path) and (
            isinstance(value, int) or (path[0] == "status" and isinstance(value, str))
        ):
            shown = _shortened(value, _MAX_VALUE) if isinstance(value, str) else value
            yield f"{'.'.join(path)} is {json.dumps(shown, ensure_ascii=False)}"


def _missing_field(expression: str, live: Json, key: str) -> str:
    """The library names only its last step."""
    for path in _fields(expression):
        if path[(found := _follow(live, path)[0]) : found + 1] == (key,):
            return ".".join(path[: found + 1])
    return f"item {key} of a list" if key.isdecimal() else f'the field "{key}"'


def _fields(expression: str) -> list[tuple[str, ...]]:
    """Those that are written with dots alone."""
    written = dict.fromkeys(filter(None, _STRING_OR_FIELD.findall(expression)))
    return [tuple(each.replace("?", "").removeprefix(f"{cel.SELF}.").split(".")) for each in written]


def _follow(value: Any, path: tuple[str, ...]) -> tuple[int, Any]:
    """How many steps of the path exist, and what is there."""
    for count, step in enumerate(path):
        if not isinstance(value, dict) or value.get(step) is None:
            return count, None
        value = value[step]
    return len(path), value


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}..."
