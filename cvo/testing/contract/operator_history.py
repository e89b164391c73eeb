"""Queries on one operator's part of a timeline."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cvo.objects import Json, dig, mappings, versions_of
from cvo.testing.contract.read_status import NORMAL, is_settled, status_of
from cvo.testing.contract.rule_results import Findings, Pending, Violation
from cvo.testing.contract.thresholds import Thresholds
from cvo.testing.timeline import Entry, Timeline


class Span(NamedTuple):
    start: Entry
    end: Entry


@dataclass(frozen=True, slots=True)
class RolloutRecord:
    """An install or an update that names the operator."""

    start: Entry
    end: Entry | None
    span: Span
    """From its start until whatever the test does after its end."""
    expected: dict[str, str]
    reached: Entry | None
    stuck: bool
    """The harness gave up waiting for this operator."""

    @property
    def completed(self) -> bool:
        return self.end is not None and self.end.name == "completed"


class OperatorHistory:
    def __init__(self, timeline: Timeline, name: str, thresholds: Thresholds) -> None:
        self.timeline, self.name, self.thresholds = timeline, name, thresholds
        self.last = timeline.entries[-1]
        self.states = timeline.of("operator", name)
        self._previous = {id(state): before for before, state in itertools.pairwise(self.states)}
        self._positions = {id(entry): index for index, entry in enumerate(timeline)}

    def position(self, entry: Entry) -> int:
        return self._positions[id(entry)]

    def within(self, span: Span, kind: str, name: str | None = None) -> list[Entry]:
        entries = self.timeline.entries[self.position(span.start) + 1 : self.position(span.end) + 1]
        return [entry for entry in entries if entry.kind == kind and name in (None, entry.name)]

    def at(self, moment: Entry, kind: str) -> dict[str, Entry]:
        """The latest entry for each object of a kind that exists."""
        entries = self.timeline.entries[: self.position(moment) + 1]
        latest = {entry.name: entry for entry in entries if entry.kind == kind}
        return {name: entry for name, entry in latest.items() if not entry.data.get("deleted")}

    def state_at(self, moment: Entry) -> Entry | None:
        return self.at(moment, "operator").get(self.name)

    def states_in(self, span: Span) -> list[Entry]:
        """The state at the span's start, and those after."""
        return [*filter(None, [self.state_at(span.start)]), *self.within(span, "operator", self.name)]

    def previous(self, state: Entry) -> Entry | None:
        return self._previous.get(id(state))

    @cached_property
    def writes(self) -> list[Entry]:
        """The changes of status that the operator made: not cvo's placeholder, nor the test's."""
        return [
            state
            for before, state in zip([None, *self.states], self.states, strict=False)
            if not (state.data.get("planted") or state.data.get("deleted"))
            and (mappings(state.data, "status", "conditions") or versions_of(state.data))
            and (
                before is None or before.data.get("deleted") or before.data["status"] != state.data["status"]
            )
        ]

    def writes_in(self, span: Span) -> list[Entry]:
        return [
            s for s in self.writes if self.position(span.start) < self.position(s) <= self.position(span.end)
        ]

    def transitions(self, span: Span, name: str) -> list[Entry]:
        """The writes by which a condition left its normal status, unless a planted one explains them."""
        return [
            write
            for write in self.writes_in(span)
            if status_of(write, name) != NORMAL[name] == status_of(self.previous(write), name)
            and not self._is_planted(write)
        ]

    def duration(self, change: Entry, name: str) -> float | None:
        """How long until the condition was back at its normal status."""
        later = self.within(Span(change, self.last), "operator", self.name)
        back = next((state for state in later if status_of(state, name) == NORMAL[name]), None)
        return back.time - change.time if back else None

    def _is_planted(self, moment: Entry) -> bool:
        span = Span(self.timeline.entries[0], moment)
        planted = [e for e in self.within(span, "fault", self.name) if e.data["fault"] == "plant-condition"]
        return len(planted) > len(self.within(span, "cleared", self.name))

    def until_next(self, start: Entry, *kinds: str) -> Span:
        later = self.timeline.entries[self.position(start) + 1 :]
        return Span(start, next((e for e in later if e.kind in kinds and self._concerns(e)), self.last))

    def _concerns(self, entry: Entry) -> bool:
        return entry.kind != "fault" or entry.name in ("", self.name)

    def fault_spans(self, *faults: str) -> list[Span]:
        """From each such fault until whatever the test does next."""
        starts = [e for e in self.timeline.of("fault") if e.data["fault"] in faults and self._concerns(e)]
        return [self.until_next(start, "fault", "pass") for start in starts]

    def quiet_spans(self, *faults: str) -> Iterator[Span | Pending]:
        """Those that began in a steady state, outside any rollout, and were watched for long enough."""
        for span in self.fault_spans(*faults):
            earlier = self.timeline.entries[: self.position(span.start)]
            rollouts = [entry.kind for entry in earlier if entry.kind in ("pass", "end")]
            if rollouts[-1:] == ["end"] and is_settled(self.state_at(span.start)):
                if span.end.time - span.start.time >= self.thresholds.hold:
                    yield span
                elif span.end is self.last:
                    yield Pending()

    def overdue(self, since: Entry, span: Span, violation: Violation) -> Findings:
        """The violation if the operator's time was up by the span's end, or Pending if it still has time."""
        if span.end.time - since.time >= self.thresholds.settle:
            yield violation
        elif span.end is self.last:
            yield Pending()

    def rollouts(self, mode: str) -> list[RolloutRecord]:
        found = []
        for start in self.timeline.of("pass", mode):
            if own := start.data["operators"].get(self.name):
                end = next(iter(self.within(self.until_next(start, "pass"), "end")), None)
                span = Span(start, self.until_next(end, "fault", "pass").end if end else self.last)
                reached = next(iter(self.within(Span(start, end or self.last), "chain", own["chain"])), None)
                stuck = end is not None and self.name in end.data["stuck"]
                found.append(RolloutRecord(start, end, span, own["versions"], reached, stuck))
        return found

    @cached_property
    def own_workloads(self) -> set[str]:
        plans = (start.data["operators"].get(self.name, {}) for start in self.timeline.of("pass"))
        return {ref for plan in plans for ref in plan.get("workloads", ())}

    @cached_property
    def operands(self) -> set[str]:
        return operands_by_operator(self.timeline).get(self.name, set())

    def pods(self, moment: Entry, workloads: set[str]) -> list[Entry]:
        """Those that run, or are about to."""
        pods = self.at(moment, "pod").values()
        return [pod for pod in pods if pod.data["workload"] in workloads and not pod.data["terminating"]]

    def old_operand_pods(self, update: RolloutRecord, moment: Entry) -> list[Entry]:
        """Those of a template that the update replaces, or of an image that it retires."""
        before, after = self.at(update.start, "workload"), self.at(update.span.end, "workload")
        replaced = {
            (pod.data["workload"], pod.data["revision"])
            for pod in self.pods(update.start, self.operands & before.keys() & after.keys())
            if before[pod.data["workload"]].data["template"] != after[pod.data["workload"]].data["template"]
        }
        retired = set(update.start.data["retired"])
        return [
            pod
            for pod in self.pods(moment, self.operands)
            if (pod.data["workload"], pod.data["revision"]) in replaced or retired & set(pod.data["images"])
        ]


def operators_under_test(timeline: Timeline) -> list[str]:
    plans = (pair for start in timeline.of("pass") for pair in start.data["operators"].items())
    return sorted({name for name, plan in plans if not plan["scripted"]})


def operands_by_operator(timeline: Timeline) -> dict[str, set[str]]:
    """A workload outside the releases belongs to the operator that lists it, or its namespace, as related."""
    names, passes = operators_under_test(timeline), timeline.of("pass")
    claims: dict[str, set[str]] = {name: set() for name in names}
    for name in names:
        for state in timeline.of("operator", name):
            claims[name].update(map(_claim, mappings(state.data, "status", "relatedObjects")))
        own = (ref for start in passes for ref in dig(start.data, "operators", name, "workloads") or ())
        claims[name].update(ref.split("/")[1] for ref in own)
    shipped = {ref for start in passes for ref in start.data["workloads"]}
    operands: dict[str, set[str]] = {name: set() for name in names}
    for ref in {entry.name for entry in timeline.of("workload")} - shipped:
        by_name, by_namespace = ([n for n in names if key in claims[n]] for key in (ref, ref.split("/")[1]))
        for name in by_name or by_namespace or (names if len(names) == 1 else ()):
            operands[name].add(ref)
    return operands


def _claim(related: Json) -> str:
    resource, name = related.get("resource") or "", related.get("name") or ""
    if resource == "namespaces":
        return name
    return f"{resource.removesuffix('s')}/{related.get('namespace')}/{name}"
