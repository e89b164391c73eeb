"""Points in a rollout at which its caller can look on, or make it wait."""

from collections.abc import Sequence

from cvo.objects import Json
from cvo.payload.task import Task
from cvo.plan.graph import Node


class Callbacks:
    """These do nothing. The harness pauses a rollout with them, and the resident tracks drift."""

    needs_content = False
    """Otherwise `after_apply` may be given only the metadata of an object that is unchanged."""

    async def before_stage(self, stage: Sequence[Node]) -> None:
        return

    async def before_node(self, node: Node) -> None:
        return

    def before_task(self, task: Task) -> None:
        return

    def after_apply(self, task: Task, live: Json) -> None:
        return
