"""Once a release is complete, keeps judging its operators and Deployments."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from cvo.engine.events import Emit, TaskBlocked, TaskCleared
from cvo.health.registry import judge_operator
from cvo.health.workloads import judge_failure
from cvo.kube.client import Client
from cvo.kube.informer import Informer, Key, key_of
from cvo.kube.resources import DEPLOYMENTS
from cvo.objects import CLUSTER_OPERATOR, DEPLOYMENT, Json, versions_of
from cvo.payload.selection import Payload, Task
from cvo.status.blockers import Blocker

_Judge = Callable[[Json | None], Blocker | None]


def deployments_of(client: Client, payload: Payload) -> Informer:
    wanted = {_key(task) for task in payload.tasks if task.manifest.identity.type == DEPLOYMENT}

    def keep(live: Json) -> Json | None:
        return live | {"spec": {}} if key_of(live) in wanted else None

    return Informer(client, DEPLOYMENTS, keep=keep)


@contextmanager
def keeping_vigil(payload: Payload, operators: Informer, deployments: Informer, emit: Emit) -> Iterator[None]:
    """Both watches have settled, so that all is judged by the time that this is entered."""
    blockers: dict[Task, Blocker | None] = {}

    def look(task: Task, watch: Informer, judge: _Judge, _: object = None) -> None:
        blocker = judge(watch.objects.get(_key(task)))
        if blocker != blockers.get(task):
            blockers[task] = blocker
            emit(TaskBlocked(task, blocker) if blocker else TaskCleared(task))

    with ExitStack() as stack:
        for task in {task.manifest.identity: task for task in payload.tasks if task.applies}.values():
            if task.manifest.identity.type == CLUSTER_OPERATOR:
                watch, judge = operators, _operator_judge(task)
            elif task.manifest.identity.type == DEPLOYMENT and not task.manifest.create_only:
                watch, judge = deployments, lambda live: judge_failure(live) if live else None
            else:
                continue
            stack.enter_context(watch.listening(partial(look, task, watch, judge), _key(task)))
            look(task, watch, judge)
        yield


def _operator_judge(task: Task) -> _Judge:
    expected, absent = versions_of(task.manifest.body()), {"metadata": {"name": task.manifest.identity.name}}
    return lambda live: judge_operator(live or absent, expected, installing=False)


def _key(task: Task) -> Key:
    identity = task.manifest.identity
    return identity.namespace if identity.type == DEPLOYMENT else "", identity.name
