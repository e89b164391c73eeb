"""The one guard that every delete passes: who else wants the object, and what would go with it."""

from collections.abc import Callable, Collection, Iterator
from enum import Enum, auto
from typing import NamedTuple

from cvo.apply.errors import RefusedWriteError
from cvo.deletion import claims, finalizers
from cvo.deletion.dependents import HOLDS_DATA, Dependent, Dependents, is_incidental
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.resources import Resource
from cvo.objects import CRD, SECRET, STATEFUL_SET, WORKLOADS, Identity, Json, dig
from cvo.payload.kinds import is_built_in
from cvo.payload.selected_payload import Payload
from cvo.state.inventory import Inventory

_NAMED = 3


class Purpose(Enum):
    PRUNE = auto()
    ANNOTATION = auto()
    """The release names the object, and asks for it to be deleted."""
    RECREATE = auto()
    HOOK = auto()
    """A chart's hook has had its turn, and its delete policy asks for it."""
    STAND_IN = auto()
    """A placeholder CRD gives way, and its objects are carried over."""
    UNINSTALL = auto()
    """The user has seen what goes, and has agreed."""


class Consent(NamedTuple):
    """What the user has agreed to, in an uninstall."""

    uids: frozenset[str] = frozenset()
    """The objects that were shown, with all that goes with them."""
    to_lose_data: bool = False


_NO_CONSENT = Consent()


class NeededOperatorError(RefusedWriteError):
    """Without this workload, a custom resource could never be deleted."""


class DeleteGuard:
    def __init__(
        self,
        client: Client,
        discovery: Discovery,
        payload: Payload | None,
        inventory: Inventory,
        warn: Callable[[str], None],
        consent: Consent = _NO_CONSENT,
        *,
        namespaces: Collection[str] = (),
    ) -> None:
        """An uninstall has no `payload`: nothing of the release is meant to stay."""
        self._client, self._discovery, self._warn = client, discovery, warn
        self._payload, self._inventory, self._consent = payload, inventory, consent
        self._dependents = Dependents(client, discovery, namespaces=namespaces)
        latest = {task.identity: task for task in (payload.tasks if payload else ()) if not task.skip}
        self._staying = {identity: task for identity, task in latest.items() if task.applies}
        self._marked = {identity for identity, task in latest.items() if task.delete}

    async def delete(self, resource: Resource, live: Json, purpose: Purpose, **options: str) -> None:
        """Raises RefusedWriteError, or a conflict if the object has changed since it was read."""
        await self.check(live, purpose)
        metadata = live["metadata"]
        # The checks take time. A change of status alone is no reason to begin again.
        now = await self._client.get_metadata(resource, metadata["name"], metadata.get("namespace", ""))
        is_same = now and claims.standing(now) == claims.standing(live)
        version = (now if now and is_same else live)["metadata"]["resourceVersion"]
        conditions = {"uid": metadata["uid"]} | ({} if self._client.dry_run else {"resourceVersion": version})
        await self._client.delete(resource, live, preconditions=conditions, **options)
        self._dependents.deleted.add(metadata["uid"])

    async def check(self, live: Json, purpose: Purpose) -> None:
        identity = Identity.of(live)
        known, to_lose_data = identity in self._inventory, self._consent.to_lose_data
        if refusal := refusal_by_object(
            live, purpose, self._client.manager, known=known, to_lose_data=to_lose_data
        ):
            raise refusal
        if purpose is Purpose.UNINSTALL and live["metadata"]["uid"] not in self._consent.uids:
            raise RefusedWriteError("it was not in the preview", "")
        going = await self._dependents.of(
            live, lambda each: each.is_inside or bool(self._value(each, purpose))
        )
        if lost := [f"{each.identity} ({why})" for each in going if (why := self._value(each, purpose))]:
            more = f" and {len(lost) - _NAMED} more" if lost[_NAMED:] else ""
            raise RefusedWriteError(
                f"deleting it would also delete {', '.join(lost[:_NAMED])}{more}",
                "Save what you need of those. Then delete them yourself, or remove their ownerReferences if "
                "that is what ties them to it.",
            )
        if identity.type in WORKLOADS and self._payload and purpose is not Purpose.RECREATE:
            await self._check_operator(live, self._payload)
        if identity.type == CRD and going and purpose is Purpose.ANNOTATION:
            self._warn(f"deleting {identity} deletes the objects of its kind: {len(going)} in all")

    def _value(self, dependent: Dependent, purpose: Purpose) -> str:
        """Why it must not go with the object."""
        identity, metadata = dependent.identity, dependent.metadata
        if purpose is Purpose.STAND_IN:
            return "" if dependent.is_inside else "it has an owner of that kind"
        if marker := claims.keep_marker(metadata):
            return f"it has {marker}"
        if other := claims.other_release(metadata, self._client.manager):
            return f"{other} has it"
        if purpose is Purpose.UNINSTALL:
            is_shown = metadata["metadata"]["uid"] in self._consent.uids or is_incidental(identity, metadata)
            matters = dependent.is_inside or identity.type in HOLDS_DATA
            return "it was not in the preview" if matters and not is_shown else ""
        if identity in self._marked:
            return ""
        # An operator that makes a Secret anew makes a new password, which the data does not know.
        if identity.type in HOLDS_DATA or (identity.type == SECRET and purpose is Purpose.RECREATE):
            return "it holds data"
        if identity in self._staying:
            return "it is in this release"
        tools = claims.deploy_tools_of(metadata) if identity not in self._inventory else []
        return f"{tools[0]} made it" if tools and dependent.is_inside else ""

    async def _check_operator(self, live: Json, payload: Payload) -> None:
        known = {key: entry.api_version for key, entry in self._inventory.items()}
        known |= {task.identity: task.api_version for task in payload.tasks}
        custom = {(version, key.kind) for key, version in known.items() if not is_built_in(key.type)}
        kinds = [await self._discovery.find(*each) for each in sorted(custom)]
        for plural, _, group in (key.name.partition(".") for key in known if key.type == CRD):
            kinds.append(await self._discovery.by_plural(group, plural))
        account = finalizers.account_of(live, live["metadata"]["namespace"])
        if what := await finalizers.needing(
            self._client,
            self._dependents,
            filter(None, kinds),
            account,
            lambda: sorted(set(self._staying_accounts(payload))),
            self._marked.__contains__,
        ):
            advice = "Delete such objects first, while their operator still runs, if you no longer need them."
            raise NeededOperatorError(f"it may be the only operator of {what}", advice)

    def _staying_accounts(self, payload: Payload) -> Iterator[finalizers.Account]:
        for identity, task in self._staying.items():
            if identity.type in WORKLOADS:
                yield finalizers.account_of(payload.body(task), identity.namespace)


def refusal_by_object(
    live: Json, purpose: Purpose, manager: str, *, known: bool, to_lose_data: bool = False
) -> RefusedWriteError | None:
    """What the object itself says against its deletion. `known` says that an earlier run has applied it."""
    identity = Identity.of(live)
    if marker := claims.keep_marker(live):
        advice = "If it may go, remove that label or annotation from the object in the cluster first."
        return RefusedWriteError(f"it is marked to be kept, with {marker}", advice)
    verbs = {Purpose.PRUNE: "prunes", Purpose.RECREATE: "recreates", Purpose.HOOK: "cleans up"}
    if identity.type in HOLDS_DATA and (verb := verbs.get(purpose)):
        return RefusedWriteError(
            f"cvo never {verb} a {identity.kind}, since its data would go with it",
            "Keep that field as it is, or give the object a new name.",
        )
    retention = dig(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
    if identity.type == STATEFUL_SET and retention == "Delete" and not to_lose_data:
        return RefusedWriteError(
            "its volume claims would be deleted with it",
            "To keep them, first apply a release that only sets "
            "spec.persistentVolumeClaimRetentionPolicy.whenDeleted to Retain.",
        )
    if other := _other_manager(live, purpose, manager, known=known):
        advice = f"If it may go, delete it yourself. To leave it, pass --unmanaged {identity.ref}."
        return RefusedWriteError(f"{other} manages it now", advice)
    return None


def _other_manager(live: Json, purpose: Purpose, manager: str, *, known: bool) -> str:
    """The less a release has asked for a deletion, the weaker the claim that stops it."""
    if purpose is Purpose.PRUNE:
        return claims.claimant(live, manager)
    if purpose is Purpose.UNINSTALL and known:  # Its owner may be one of the release's own objects.
        return claims.rival(live, manager) or next(iter(claims.deploy_tools_of(live)), "")
    if known:
        return claims.rival(live, manager)
    # To recreate an object that is new to cvo is to adopt it.
    return claims.tracking_tool(live, manager) if purpose in (Purpose.ANNOTATION, Purpose.UNINSTALL) else ""
