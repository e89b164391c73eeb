"""An object of a completed release that someone has deleted."""

from collections.abc import Iterator, Sequence

from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding
from cvo.status.object_health import MISSING

_MAX_LISTED = 50
_RESTORE = (
    "Run `cvo apply` again. A resident operator restores it by itself. Neither brings back data that it held."
)


def deleted(analysis: Analysis, blocked: Sequence[BlockedObject]) -> Iterator[Finding]:
    """One finding for all that are missing, since a Namespace or a CRD takes many objects with it."""
    if missing := [one for one in blocked if one.reason == MISSING]:
        summary = f"The {missing[0].identity} was applied, and someone has deleted it since."
        if missing[1:]:
            summary = f"{len(missing)} objects were applied, and someone has deleted them since."
        lines = [
            f"{one.message}; it is from {analysis.progress.file_of(one.task)}"
            for one in missing[:_MAX_LISTED]
            if one.task
        ]
        lines += [f"and {len(missing) - _MAX_LISTED} more"] if missing[_MAX_LISTED:] else []
        paused = "The release is paused, so first run `cvo resume`. " if analysis.paused else ""
        yield Finding("Deleted", summary, tuple(lines), paused + _RESTORE)
