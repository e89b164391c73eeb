"""G4, G5, G6 and G8: what becomes of the objects that the operator creates."""

from collections.abc import Iterator

from cvo.objects import CLAIM, JOB, NAMESPACE, POD, SECRET, Identity, Json, containers, dig
from cvo.testing.contract.rule_results import Findings, NotExercised, Passed, Violation
from cvo.testing.general.differences import differences
from cvo.testing.general.fresh import mismatches, shortfall
from cvo.testing.general.record import THE_RELEASE, Operator, Record, Stage
from cvo.testing.general.running import NO_AUDIT_LOG
from cvo.testing.general.samples import NO_SAMPLE
from cvo.text import counted

_HOLD_DATA = (CLAIM, SECRET, NAMESPACE)
_NO_OPERAND = "It needs an operand: the old version created nothing"


def _unexercised(record: Record) -> NotExercised | None:
    if not record.audited:
        return NO_AUDIT_LOG
    if not (record.installed and record.updated and record.updated.works):
        return NotExercised(record.why_missing("updated"))
    return None


def _operands(stage: Stage, operator: Operator) -> list[Identity]:
    return sorted(identity for identity, creator in stage.operands.items() if creator in operator.workloads)


def _is_same(one: Json, other: Json | None) -> bool:
    return other is not None and one["metadata"]["uid"] == other["metadata"]["uid"]


def _deletions(stage: Stage, identity: Identity) -> tuple[str, ...]:
    return tuple(str(request) for request in stage.requests if request.deletes(identity))[:1]


def keeps_operands(record: Record, operator: Operator) -> Findings:
    if why := _unexercised(record):
        yield why
        return
    before, after, fresh = record.installed, record.updated, record.fresh
    assert before
    assert after
    operands = [each for each in _operands(before, operator) if each.type not in (POD, JOB)]
    for identity in operands:
        if _is_same(before.objects[identity], now := after.objects.get(identity)):
            continue
        evidence, pods = _deletions(after, identity), before.operand_pods.get(identity)
        orphaned = any(request.orphans for request in after.requests if request.deletes(identity))
        if now is None and not (fresh and fresh.works):
            yield NotExercised(f"{identity} is gone, and no fresh install shows whether it should be")
        elif now is None:
            if fresh and identity in fresh.objects:
                yield Violation(f"{identity} was deleted, and did not come back", evidence)
        elif identity.type in _HOLD_DATA:
            yield Violation(f"{identity} was deleted and made again, so what it held is lost", evidence)
        elif pods and not orphaned and pods.isdisjoint(after.operand_pods.get(identity, ())):
            yield Violation(f"{identity} was deleted with its pods, and made again", evidence)
        elif not pods:
            yield Violation(f"{identity} was deleted and made again", evidence, minor=True)
    for request in (each for each in after.requests if each.workload in operator.workloads):
        claim = Identity(*CLAIM, request.namespace, request.name)
        # A StatefulSet makes its claims, so they are no operands.
        is_deleted = request.resource == "persistentvolumeclaims" and request.deletes(claim)
        if is_deleted and claim not in operands and all(each.created != claim for each in after.requests):
            yield Violation(f"{claim} was deleted, so what it held is lost", (str(request),))
    yield Passed() if operands else NotExercised(_NO_OPERAND)


def restarts_only_for_images(record: Record, operator: Operator) -> Findings:
    if why := _unexercised(record):
        yield why
        return
    before, after = record.installed, record.updated
    assert before
    assert after
    with_pods = [each for each in _operands(before, operator) if before.operand_pods.get(each)]
    for identity in with_pods:
        was, now = before.objects[identity], after.objects.get(identity)
        gone = before.operand_pods[identity] - after.operand_pods.get(identity, frozenset())
        if not gone or (now is None and identity.type != POD):
            continue
        if now is None:  # A pod's successor may have another name.
            successors = (after.objects[each] for each in after.operand_pods if each.type == POD)
            now = next((pod for pod in successors if _images(pod) == _images(was)), None)
        if now and _images(was) == _images(now):
            text = f"{identity}: {counted(len(gone), 'pod')} restarted, and no image changed"
            yield Violation(text, tuple(_causes(identity, was, now, after)))
    yield Passed() if with_pods else NotExercised("It needs an operand that has pods")


def _template(live: Json) -> Json:
    template: Json = dig(live, "spec", "template") or {"spec": live["spec"]}
    return template


def _images(live: Json) -> set[str]:
    return {container.get("image", "") for _, container in containers((), _template(live)["spec"])}


def _causes(identity: Identity, was: Json, now: Json, after: Stage) -> Iterator[str]:
    steps = ("spec", "template")
    fields = [] if identity.type == POD else list(differences(_template(was), _template(now), steps))
    for field in fields[:5]:
        old, new = field.sides(identity, after.redactor)
        yield f"{field.path} went from {old} to {new}"
    if not fields:
        pod_deletions = (r for r in after.requests if r.deletes(Identity(*POD, identity.namespace, r.name)))
        yield from _deletions(after, identity) or tuple(map(str, pod_deletions))[:1]


def equals_fresh(record: Record, operator: Operator) -> Findings:
    if why := _unexercised(record):
        yield why
        return
    assert record.updated
    fresh = record.fresh
    if fresh and fresh.failure and not _had_port_clash(fresh) and record.owns(operator, THE_RELEASE):
        first, *rest = fresh.failure.splitlines()
        yield Violation(f"A fresh install fails: {first}", tuple(rest))
    if fresh and fresh.works and record.samples and record.installed:
        old_reacted = record.reacted(record.idle, record.installed)
        if not old_reacted:
            yield NotExercised(f"The old version {record.no_reaction}")
        if not record.reacted(record.fresh_idle, fresh):
            if old_reacted and record.owns(operator, next(reversed(list(record.samples)))):
                yield Violation(f"In a fresh install, the new version {record.no_reaction}", ())
            yield NO_SAMPLE
            return
    yield from _compared(record, operator, record.updated, "after the update")


def survives_kills(record: Record, operator: Operator) -> Findings:
    kills = [request for request in record.kills if request.workload in operator.workloads]
    if not record.killed:
        yield NotExercised(record.why_missing("killed")) if record.audited else NO_AUDIT_LOG
    elif len(kills) < 2:  # The first comes before any write.
        yield NotExercised("It needs a sample for which this operator makes two writes")
    else:
        evidence = ("It was killed just before each of these:", *(f"  {each.action}" for each in kills))
        for found in _compared(record, operator, record.killed, "after the kills"):
            if isinstance(found, Violation):
                yield Violation(found.text, evidence)
            elif isinstance(found, Passed):
                which = "its first" if record.kills_ran_out else "each of its"
                yield Passed(f"It was killed before {which} {len(kills)} writes")
            else:
                yield found
        if not record.killed.works:
            pods = (pod for pod in record.killed.operator_pods if pod.workload in operator.workloads)
            for pod in (pod for pod in pods if not pod.ready):
                yield Violation(
                    f"After the kills, the pod {pod.name} is not ready", (*pod.problems, *pod.log)
                )


def _had_port_clash(stage: Stage) -> bool:
    return any(pod.port_clash for pod in stage.operator_pods)


def _compared(record: Record, operator: Operator, stage: Stage, when: str) -> Findings:
    if not (record.fresh and record.fresh.works):
        why = "It needs a fresh install that works" if record.fresh else record.why_missing("fresh")
        clashed = record.fresh and _had_port_clash(record.fresh)
        yield NotExercised(
            "On the host's network, a port clash kept a second install from running" if clashed else why
        )
        return
    second = record.second_fresh
    if any(mismatches(stage, record.fresh)):
        if not second:
            yield NotExercised(record.why_missing("second_fresh"))
            return
        if lacks := shortfall(record.fresh, second) or shortfall(second, record.fresh):
            yield NotExercised(f"It differs from a fresh install, but of two fresh installs, one {lacks}")
            return
    for mismatch in mismatches(stage, record.fresh, second):
        if record.owns(operator, mismatch.identity):
            yield Violation(mismatch.text(when), ())
    acted = any(change.request.workload in operator.workloads for change in record.fresh.changes)
    yield Passed() if acted else NO_SAMPLE
