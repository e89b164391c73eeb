"""Which of a release's webhooks admit a custom resource, and which workloads serve them."""

from collections.abc import Iterator
from typing import NamedTuple

from cvo.objects import SERVICE, WEBHOOK_CONFIGURATIONS, WORKLOADS, Identity, Json, dig
from cvo.payload.selected_payload import Payload
from cvo.payload.task import Task
from cvo.payload.webhooks import admitting
from cvo.plan.model import Plan


class Admission(NamedTuple):
    configuration: Task
    webhook: Json
    workloads: list[Task]
    has_post_hooks: bool
    """Its component has some, and they are still to come."""

    @property
    def name(self) -> str:
        return str(self.webhook.get("name"))


class Admissions:
    """Empty for a numbered layout, whose order is its author's."""

    def __init__(self, payload: Payload, plan: Plan) -> None:
        self._payload, self._plan = payload, plan
        found = (task for task in plan.applied if plan.has_components and task.type in WEBHOOK_CONFIGURATIONS)
        self._configurations = {task: payload.body(task) for task in found}

    def __bool__(self) -> bool:
        return bool(self._configurations)

    def of(self, task: Task, plural: str) -> Iterator[Admission]:
        """Those that are applied before the task, in its own component or an earlier run level."""
        graph, crd = self._plan.graph, self._plan.crds.get(task.type)
        for configuration, body in self._configurations.items():
            if not graph.waits_for(task, configuration):
                continue
            chain = graph.chain_of(configuration)
            is_near = configuration.component == task.component
            own = not is_near or bool(crd and crd.component == task.component)
            post = is_near and any(each.hook and each.hook.post for each in chain)
            for webhook in admitting(body, task.type, plural, own=own):
                yield Admission(configuration, webhook, self._serving(webhook, chain), post)

    def _serving(self, webhook: Json, chain: list[Task]) -> list[Task]:
        """With a `url`, it may be any workload of the component."""
        workloads = [task for task in chain if task.stays and task.type in WORKLOADS]
        if not (named := dig(webhook, "clientConfig", "service")):
            return workloads
        service = self._plan.task_of.get(Identity(*SERVICE, named.get("namespace"), named.get("name")))
        if not service or not (selector := dig(self._payload.body(service), "spec", "selector")):
            return []

        def is_selected(task: Task) -> bool:
            labels = dig(self._payload.body(task), "spec", "template", "metadata", "labels") or {}
            return task.namespace == service.namespace and selector.items() <= labels.items()

        return list(filter(is_selected, workloads))
