"""A hook that has failed, and that its own policy has deleted."""

from collections.abc import Iterator

from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Finding


def failed_hook(blocked: BlockedObject) -> Iterator[Finding]:
    if blocked.task and blocked.is_failed_hook and not blocked.live:
        yield Finding(
            "FailedHook",
            f"The hook {blocked} has failed, and its policy hook-failed has deleted it.",
            (blocked.message, f"It is from {blocked.task.source}, in the component {blocked.task.component}"),
            "Its log went with it. To run it again, repeat `cvo apply`, and follow its log meanwhile.",
        )
