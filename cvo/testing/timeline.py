"""What happened in a test cluster, in order. Pure. docs/contract.md lists the kinds of entry."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from cvo.objects import mappings, versions_of
from cvo.text import one_line

FORMAT = 1


@dataclass(frozen=True, slots=True)
class Entry:
    time: float
    """Seconds since the epoch, when it was seen."""
    kind: str
    name: str
    data: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return one_line(f"{self.kind} {self.name} {self._detail()}".strip())

    def _detail(self) -> str:
        data = self.data
        if data.get("deleted"):
            return "is gone"
        if self.kind == "operator":
            conditions = (
                f"{c.get('type')}={c.get('status')}"
                + (f" ({c.get('message') or c.get('reason')})" if _is_abnormal(c) else "")
                for c in mappings(data, "status", "conditions")
            )
            version = dict(versions_of(data)).get("operator", "no version")
            author = " [by the test]" if data.get("planted") else ""
            return f"at {version}: {' '.join(conditions) or 'no conditions'}{author}"
        if self.kind == "workload":
            return (
                f"has {data['available']} of {data['wanted']} pods available, for {', '.join(data['images'])}"
            )
        if self.kind == "pod":
            state = "terminating" if data["terminating"] else "running" if data["running"] else "not running"
            restarts = f" after {data['restarts']} restarts" if data["restarts"] else ""
            return f"is {state}{restarts}, with {', '.join(data['images'])}"
        if self.kind == "pass":
            return f"to {data['version']}"
        return " ".join(", ".join(v) if isinstance(v, list) else str(v) for v in data.values())


def _is_abnormal(condition: dict[str, Any]) -> bool:
    return condition.get("status") != str(condition.get("type") in ("Available", "Upgradeable"))


class Timeline:
    """Entries in the order of the cluster's own writes."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = tuple(entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def of(self, kind: str, name: str | None = None) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == kind and name in (None, entry.name)]

    def line(self, entry: Entry) -> str:
        return f"{entry.time - self.entries[0].time:6.2f}s {entry}"

    def __str__(self) -> str:
        return "\n".join(map(self.line, self.entries))

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, "entries": [asdict(entry) for entry in self.entries]})

    @classmethod
    def from_json(cls, text: str) -> "Timeline":
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise ValueError(f"the timeline has format {stored['format']}, from a newer cvo")
        return cls(Entry(**entry) for entry in stored["entries"])
