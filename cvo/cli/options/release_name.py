"""The option that chooses one of a cluster's releases."""

import click

from cvo.payload.release import LoadedRelease
from cvo.state.names import ReleaseRef

option = click.option(
    "--name",
    "ref",
    metavar="NAME",
    callback=lambda _context, _option, name: ReleaseRef.named(name),
    help="The release, if it has a name. `cvo list` shows them.",
)
"""Passes the command a `ref`."""
for_payload = click.option(
    "--name", metavar="NAME", help="Keeps it apart from the cluster's other releases. Default: cvo.toml's."
)
"""Passes the command a `name`, for `ref_of`."""


def ref_of(name: str | None, release: LoadedRelease) -> ReleaseRef:
    """The flag wins, so that one cvo.toml can be installed twice."""
    if name is not None:
        return ReleaseRef.named(name)
    return ReleaseRef.named(release.name or None)
