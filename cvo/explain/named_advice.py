"""Makes the commands in a finding's advice act on the release that it is about. Pure."""

import re

from cvo.state.names import ReleaseRef

_COMMAND = re.compile(
    r"`cvo ((?:apply|diff|explain|history|resume|rollback|start|status|uninstall|upgrade)\b[^`]*)`"
)


def with_name(advice: str, ref: ReleaseRef) -> str:
    """Health checks give advice too, and know of no release."""
    return _COMMAND.sub(lambda m: m[0] if "--name" in m[1] else f"`{ref.command(m[1])}`", advice)
