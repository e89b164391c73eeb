"""A release's own rule for the health of a kind, in CEL."""

import difflib
import re
from collections.abc import Collection, Iterator

import msgspec

from cvo.objects import Kind
from cvo.payload import cel

IN_PROGRESS, FAILED, CURRENT = "inProgress", "failed", "current"

_KIND = re.compile(r"[A-Za-z][-A-Za-z0-9]*(\.[-a-z0-9]+)*")


class HealthRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="camel"):
    kind: str
    """`Kind.group`, or `Kind` for the core group."""
    current: str
    in_progress: str = ""
    failed: str = ""

    @property
    def type(self) -> Kind:
        name, _, group = self.kind.partition(".")
        return Kind(group, name)

    @property
    def expressions(self) -> dict[str, str]:
        """By their keys, in the order in which they are tried."""
        optional = {IN_PROGRESS: self.in_progress, FAILED: self.failed}
        return {key: text for key, text in optional.items() if text} | {CURRENT: self.current}

    def problems(self) -> Iterator[tuple[str, str]]:
        """Each with its key."""
        if not _KIND.fullmatch(self.kind):
            yield "kind", "kind must read Kind.group, such as Deployment.apps, or Kind for the core group"
        for key, expression in self.expressions.items():
            try:
                cel.check(expression)
            except cel.ExpressionError as error:
                yield key, f"{key} does not compile: {error}" if expression.strip() else f"{key} is empty"

    def why_idle(self, kinds: Collection[Kind], holder: str) -> str:
        """Empty if it is for one of the kinds that `holder` has."""
        if self.type in kinds:
            return ""
        names = sorted(".".join(filter(None, (kind.name, kind.group))) for kind in kinds)
        near = [name for name in names if name.partition(".")[0].lower() == self.type.name.lower()]
        near = near or difflib.get_close_matches(self.kind, names, 1, 0.85)
        hint = f'; did you mean "{near[0]}"?' if near else ""
        return f"the health rule for {self.kind} matches no object of {holder}{hint}"
