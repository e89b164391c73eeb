"""G3, G9, G10 and G11: what becomes of the user's custom resources."""

from collections.abc import Iterator
from typing import Any

from cvo.lint.crd_changes import unsafe_changes
from cvo.objects import CLAIM, SECRET, Identity, dig, is_terminating, mappings
from cvo.payload.kinds import Definition
from cvo.testing.contract.rule_results import Findings, NotExercised, Passed, Violation
from cvo.testing.general import running
from cvo.testing.general.differences import Difference, differences
from cvo.testing.general.record import THE_RELEASE, Operator, Record, Stage

NO_SAMPLE = NotExercised("It needs a sample that this operator acts on")


def samples_of(record: Record, operator: Operator) -> list[Identity]:
    return [identity for identity in record.samples if record.owns(operator, identity)]


def samples_survive(record: Record, operator: Operator) -> Findings:
    before, after = record.installed, record.updated
    if not (before and after and after.works):
        yield NotExercised(record.why_missing("updated"))
    elif not (samples := samples_of(record, operator)):
        yield NO_SAMPLE
    elif before.objects.keys().isdisjoint(samples) and before.unusable.keys().isdisjoint(samples):
        yield NotExercised("The samples had gone before the update")
    else:
        for identity in samples:
            yield from harm_to(identity, record, before, after, "the update")
        unwell = [each for each in samples if each in before.health and not before.is_healthy(each)]
        notes = [f"{each} was not healthy before the update ({before.health[each].why})" for each in unwell]
        if record.audited and not record.reacted(record.idle, before):
            notes.append(f"The old version {record.no_reaction}")
        yield Passed("; ".join(notes))


def harm_to(sample: Identity, record: Record, before: Stage, after: Stage, step: str) -> Iterator[Violation]:
    was, now = before.objects.get(sample), after.objects.get(sample)
    if was is None:  # Its operator removes it when its work is done.
        return
    for problem in after.unusable.get(sample, ()):
        if problem not in before.unusable.get(sample, ()) or now is None:
            yield Violation(f"After {step}, {sample} {problem}", ())
        else:
            yield Violation(f"Both before and after {step}, {sample} {problem}", ())
    if now is None and sample in after.unusable:
        return
    if now is None or now["metadata"]["uid"] != was["metadata"]["uid"] or is_terminating(now):
        evidence = tuple(str(each) for each in after.requests if each.deletes(sample))
        yield Violation(f"{sample} was deleted in {step}", evidence[-1:])
        return
    if was["apiVersion"] == now["apiVersion"]:
        fresh = record.fresh.objects.get(sample) if record.fresh else None
        # What a fresh install does to it too is the new version's design.
        designed = {each.steps for each in differences(fresh, was)} if fresh else set()
        for field in differences(_content(was), _content(now)):
            if _is_given(field, record.samples[sample]) and (
                field.other is None or field.steps not in designed
            ):
                old, new = field.sides(sample, after.redactor)
                yield Violation(f"{sample}: {field.path} was {old}, and is {new} after {step}", ())
    if before.is_healthy(sample) and not after.is_healthy(sample):
        yield Violation(f"{sample} was healthy, and after {step} is not: {after.health[sample].why}", ())


def _content(live: dict[str, Any]) -> dict[str, Any]:
    return {"spec": live.get("spec")}


def _is_given(field: Difference, sample: Any) -> bool:
    """Whether the user wrote that field. Of a list, all counts that was there."""
    keys = next(
        (field.steps[:at] for at, step in enumerate(field.steps) if step.startswith("[")), field.steps
    )
    return field.one is not None and dig(sample, *keys) is not None


def crds_change_safely(record: Record, operator: Operator) -> Findings:
    old, new = record.crds
    kinds = {name: Definition.of(new[name]).kind for name in sorted(old.keys() & new.keys())}
    own = [name for name, kind in kinds.items() if record.owns(operator, Identity(*kind, "", ""))]
    for name in own:
        for change in unsafe_changes(old[name], new[name]):
            yield Violation(f"{name}: {change}", (), minor=not change.certain)
    yield Passed() if own else NotExercised("It needs a CRD of this operator's in both releases")


def deleting_finishes(record: Record, operator: Operator) -> Findings:
    stage, samples = record.deleted, samples_of(record, operator)
    if record.updated and not samples:
        yield NO_SAMPLE
        return
    if stage is None:
        yield NotExercised(record.why_missing("deleted"))
        return
    if record.updated and record.to_delete.isdisjoint({*record.updated.objects, *record.updated.unusable}):
        yield NotExercised("The samples had gone before they could be deleted")
    if stuck := [each for each in record.to_delete if each in stage.objects or each in stage.unusable]:
        for each in sorted(set(stuck).intersection(samples)):
            finalizers = ", ".join(dig(stage.objects.get(each), "metadata", "finalizers") or ())
            why = record.refused_deletions.get(each) or "; ".join(stage.unusable.get(each, ()))
            why = why or f"it has the finalizers {finalizers}"
            yield Violation(f"Deleting {each} does not finish in {record.settle:g}s: {why}", ())
        yield NotExercised("The samples of another operator could not be deleted")
        return
    for identity in left_behind(record, stage):
        if stage.operands[identity] in operator.workloads:
            yield Violation(
                f"{identity} is left behind: {_why_left(stage, identity)}", (), identity.type in _DATA
            )
    yield Passed() if record.audited else running.NO_AUDIT_LOG


_DATA = (CLAIM, SECRET)


def left_behind(record: Record, stage: Stage) -> list[Identity]:
    """What either version makes with no sample is the operator's own."""
    if not (record.idle and record.installed):
        return []
    own = {*record.idle.operands, *(record.fresh_idle.operands if record.fresh_idle else ())}
    known = stage.operands if record.fresh_idle else record.installed.operands
    return sorted(each for each in stage.operands if each in known and each not in own)


def _why_left(stage: Stage, identity: Identity) -> str:
    live = stage.objects[identity]
    if is_terminating(live):
        return f"it still has the finalizers {', '.join(live['metadata'].get('finalizers') or ())}"
    if owners := mappings(live, "metadata", "ownerReferences"):
        names = ", ".join(f"{owner['kind']} {owner['name']}" for owner in owners)
        if not identity.namespace:
            return f"it is owned by {names}, and only an object in a namespace can be"
        return f"it is owned by {names}"
    return "it has no owner reference, and the operator did not delete it"


def rollback_works(record: Record, operator: Operator) -> Findings:
    before, after = record.installed, record.rolled_back
    if not (before and after):
        yield NotExercised(record.why_missing("rolled_back"))
        return
    yield from (each for each in running.crashes(after, operator, " after a rollback") if not each.minor)
    if after.failure and record.owns(operator, THE_RELEASE):
        first, *rest = after.failure.splitlines()
        yield Violation(f"The rollback failed: {first}", tuple(rest))
    known = {each.requests[0].target[:-1] for each in running.refusals_of(before, operator)}
    for refusal in running.refusals_of(after, operator):
        if refusal.persists and refusal.requests[0].target[:-1] not in known:
            yield running.refused(refusal, f"After the rollback to {after.version}", minor=False)
    if not after.works:
        yield NotExercised("The rollback did not complete")
        return
    for identity in samples_of(record, operator):
        yield from harm_to(identity, record, before, after, "the rollback")
    yield Passed()
