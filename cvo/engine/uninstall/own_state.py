"""What cvo itself stores for a release, and when that which all releases share may go. Pure."""

from collections.abc import Mapping
from datetime import datetime

from cvo.apply.managed_fields import KEEPER, entries_of
from cvo.deletion import claims
from cvo.deletion.dependents import is_incidental
from cvo.kube.lease import holder_of
from cvo.kube.resources import CLUSTER_VERSIONS, LEASES
from cvo.objects import CLUSTER_OPERATOR, CONFIG_MAP, CRD, NAMESPACE, SECRET, WORKLOADS, Identity, Json, dig
from cvo.state import names
from cvo.state.backups import LABEL as BACKUP_LABEL
from cvo.state.journal_format import INVENTORY, PLAN, TIMELINE
from cvo.state.names import ReleaseRef
from cvo.state.payloads.store import LABEL as PAYLOAD_LABEL
from cvo.times import timestamp

HOME = Identity(*NAMESPACE, "", names.NAMESPACE)
OPERATORS_CRD = Identity(*CRD, "", "clusteroperators.config.openshift.io")
VERSIONS_CRD = Identity(*CRD, "", "clusterversions.config.openshift.io")
SHARED = (OPERATORS_CRD, VERSIONS_CRD, HOME)
"""In the order in which they go."""


def is_own_state(identity: Identity, ref: ReleaseRef) -> bool:
    """A release may have manifests for these, too."""
    return identity in SHARED or identity in (*_journal(ref), cluster_version_of(ref), lease_of(ref))


def cluster_version_of(ref: ReleaseRef) -> Identity:
    return Identity(*CLUSTER_VERSIONS.type, "", ref.name)


def lease_of(ref: ReleaseRef) -> Identity:
    return Identity(*LEASES.type, ref.namespace, ref.name)


def mark_of(ref: ReleaseRef, time: datetime) -> str:
    """What the last release's uninstall puts on each of SHARED before it deletes that."""
    return f"{ref.name} {timestamp(time, 'microseconds')}"


def is_marked_by(live: Json | None, ref: ReleaseRef) -> bool:
    mark = str(dig(live, "metadata", "annotations", names.UNINSTALLING_ANNOTATION) or "")
    return mark.startswith(f"{ref.name} ")


def backups_of(objects: Mapping[Identity, Json], ref: ReleaseRef) -> dict[Identity, str]:
    """Each with the `KIND/NS/NAME` of the object that it is a copy of."""
    return {
        identity: str(dig(live, "metadata", "annotations", BACKUP_LABEL))
        for identity, live in objects.items()
        if identity.type == SECRET and _is_labelled(identity, live, BACKUP_LABEL, ref)
    }


def state_of(objects: Mapping[Identity, Json], ref: ReleaseRef) -> list[Identity]:
    """In the order in which it goes, so that a killed uninstall can tell how far it came.

    With the inventory gone, the release's objects are known to be gone. The Lease is the last trace.
    """
    inventory, *journal = _journal(ref)
    payloads = sorted(each for each, live in objects.items() if _is_labelled(each, live, PAYLOAD_LABEL, ref))
    found = (inventory, *payloads, *journal, cluster_version_of(ref))
    return [*(each for each in found if each in objects), lease_of(ref)]


def why_shared_stays(rest: Mapping[Identity, Json]) -> dict[Identity, str]:
    """For each of SHARED that exists; empty if it may go. `rest` is what the release leaves."""
    inside = sorted(each for each in rest if each.namespace == HOME.name)
    releases = [each for each in rest if each.type == CLUSTER_VERSIONS.type]
    # A release that is starting has a Lease before it has anything else.
    releases += [each for each in inside if each.type == LEASES.type and holder_of(rest[each])]
    users = [f'the release "{each.name}" uses it' for each in sorted(releases)]
    users += [
        f"{each} may be a resident operator, which uses it" for each in inside if each.type in WORKLOADS
    ]
    held = {
        HOME: [each for each in inside if not is_incidental(each, rest[each])],
        OPERATORS_CRD: sorted(each for each in rest if each.type == CLUSTER_OPERATOR),
        VERSIONS_CRD: [],
    }

    def why(shared: Identity) -> str:
        if users:
            return users[0]
        if held[shared]:
            return f"it holds {held[shared][0]}"
        return _why_not_ours(rest[shared])

    return {each: why(each) for each in SHARED if each in rest}


def _why_not_ours(live: Json) -> str:
    if marker := claims.keep_marker(live):
        return f"it is marked to be kept, with {marker}"
    writers = sorted(str(each.get("manager")) for each in entries_of(live) if not each.get("subresource"))
    if tool := next(iter(claims.deploy_tools_of(live)), ""):
        return f"{tool} installed it"
    is_ours = not writers or any(each == KEEPER or ReleaseRef.of_manager(each) for each in writers)
    return "" if is_ours else "cvo did not create it"


def _journal(ref: ReleaseRef) -> list[Identity]:
    return [Identity(*CONFIG_MAP, ref.namespace, ref.journal(part)) for part in (INVENTORY, PLAN, TIMELINE)]


def _is_labelled(identity: Identity, live: Json, label: str, ref: ReleaseRef) -> bool:
    return identity.namespace == ref.namespace and dig(live, "metadata", "labels", label) == ref.name
