"""G1, G2 and G7: whether the operator itself runs well."""

from cvo.objects import Identity
from cvo.testing.contract.rule_results import Findings, NotExercised, Passed, Violation
from cvo.testing.general.changes import Change, by_subject, keeps_changing
from cvo.testing.general.record import Operator, OperatorPod, Record, Stage
from cvo.testing.general.requests import Refusal, refusals
from cvo.text import counted

CRASH_LOOP = 3
"""An operator may restart once or twice as it starts, to wait for a CRD or to load a new certificate."""
NO_AUDIT_LOG = NotExercised("It needs the API server's audit log, which this cluster does not give")
_ON_HOST = "It ran on the host's network, with no files of its ServiceAccount. --isolate gives it a pod."


def stays_up(record: Record, operator: Operator) -> Findings:
    new = record.updated or record.fresh
    stages = [stage for stage in (record.installed, new) if stage]
    pods = [pod for stage in stages for pod in pods_of(stage, operator)]
    for stage in stages:
        yield from crashes(stage, operator)
    if record.fresh and record.updated and record.updated.works:
        yield from (each for each in crashes(record.fresh, operator, " in a fresh install") if not each.minor)
    if record.deleted:
        yield from crashes(record.deleted, operator, " as the samples are deleted")
    if not pods or not (record.updated and (record.updated.works or len(stages) < 2)):
        yield NotExercised(record.why_missing("updated"))
    elif unprobed := [pod.unprobed for pod in pods if pod.unprobed]:
        yield Passed(f"Its probes were not exercised: {unprobed[-1]}")
    else:
        yield Passed()


def pods_of(stage: Stage, operator: Operator) -> list[OperatorPod]:
    return [pod for pod in stage.operator_pods if pod.workload in operator.workloads]


def crashes(stage: Stage, operator: Operator, when: str = "") -> list[Violation]:
    found = []
    for pod in pods_of(stage, operator):
        restarts, evidence = counted(pod.restarts, "time"), (*pod.problems, *pod.log)
        if pod.on_host_network:
            evidence += (_ON_HOST,)
        if pod.port_clash and (pod.ready or when):
            continue
        if pod.restarts >= CRASH_LOOP or (pod.restarts and not pod.ready):
            text = f"{stage.version} does not stay up{when}: the pod {pod.name} restarted {restarts}"
            found.append(Violation(text, evidence))
        elif not pod.ready:
            found.append(
                Violation(f"{stage.version} does not become ready{when}: the pod {pod.name}", evidence)
            )
        elif pod.restarts:
            text = f"{stage.version} restarted {restarts}{when}, and then stayed up: the pod {pod.name}"
            found.append(Violation(text, evidence, minor=True))
    return found


def is_not_refused(record: Record, operator: Operator) -> Findings:
    """What only the old version does wrong warns, since no new release can mend it."""
    if not record.audited:
        yield NO_AUDIT_LOG
        return
    stages = (record.updated, record.deleted, record.fresh)
    new = [(stage, False) for stage in stages if stage]
    seen: set[tuple[object, ...]] = set()
    for stage, is_old in (*new, *([(record.installed, True)] if record.installed else [])):
        for refusal in refusals_of(stage, operator):
            request = refusal.requests[-1]
            if (key := (request.code, *request.target[:-1], refusal.persists and not is_old)) not in seen:
                seen |= {key, (*key[:-1], False)}
                yield refused(refusal, stage.version, minor=is_old or not refusal.persists)
    if any(each.workload in operator.workloads for stage, _ in new for each in stage.requests):
        yield Passed()
    else:
        why = "The new version sent no request with its pod's token"
        yield NotExercised(why if record.updated else record.why_missing("updated"))


def refusals_of(stage: Stage, operator: Operator) -> list[Refusal]:
    """A pod on its way out is left out: the update may have taken its rights away already."""
    staying = {pod.name for pod in pods_of(stage, operator)}
    return refusals(each for each in stage.requests if each.pod in staying)


def refused(refusal: Refusal, version: str, *, minor: bool) -> Violation:
    request = refusal.requests[-1]
    how = "forbidden" if request.code == 403 else "invalid"
    outcome = ", and then succeeded" if refusal.cured else ""
    text = f"{version}: {request.action} was {how} {counted(len(refusal.requests), 'time')}{outcome}"
    return Violation(text, (str(request),), minor=minor)


def comes_to_rest(record: Record, operator: Operator) -> Findings:
    if not record.audited:
        yield NO_AUDIT_LOG
    elif not (stage := record.updated) or not stage.works:
        yield NotExercised(record.why_missing("updated"))
    else:
        own = (change for change in stage.changes if change.request.workload in operator.workloads)
        for subject, changes in by_subject(own).items():
            if not stage.rested and keeps_changing(changes, record.settle):
                span = changes[-1].request.time - changes[0].request.time
                text = f"{subject} changed {len(changes)} times in {span:.0f}s, and had not stopped"
                yield Violation(
                    text, tuple(line for change in changes[-2:] for line in _shown(change, stage))
                )
        if stage.rested:
            yield Passed(f"It was watched for {stage.watched:.0f}s")
        else:
            yield NotExercised(
                "The cluster was still busy when the time was up; raise the threshold `settle`"
            )


def _shown(change: Change, stage: Stage) -> list[str]:
    lines = [str(change.request)]
    for field in change.fields()[:2]:
        assert change.request.stored
        before, after = field.sides(Identity.of(change.request.stored), stage.redactor)
        lines.append(f"  {field.path} went from {before} to {after}")
    return lines
