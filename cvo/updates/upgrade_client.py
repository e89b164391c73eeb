"""The other side of the resident operator: asks it for an update, and follows how that goes."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from cvo.errors import CvoError, RefusedError, UsageError
from cvo.kube.by_name import named
from cvo.kube.client import Client
from cvo.kube.informer import Informer
from cvo.kube.lease import holder_of, is_resident, seconds_left
from cvo.kube.resources import CLUSTER_VERSIONS, LEASES
from cvo.kube.retry import retry_transient
from cvo.objects import Json, condition, dig, holds, mappings
from cvo.payload.metadata import is_version
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.state.releases import no_such_release
from cvo.status import spec
from cvo.status.history import is_completed
from cvo.status.spec import Request


@dataclass(frozen=True, slots=True)
class UpdateRequest:
    version: str | None = None
    image: str | None = None
    """With neither, it is for the latest."""
    force: bool = False
    allow_not_recommended: bool = False


async def read_cluster_version(client: Client, ref: ReleaseRef = DEFAULT_REF) -> Json:
    live = await client.get(CLUSTER_VERSIONS, ref.name)
    if not live or not dig(live, "status", "history"):
        raise await no_such_release(client, ref, first_step="start")
    return live


async def has_resident(client: Client, ref: ReleaseRef = DEFAULT_REF) -> bool:
    lease = await client.get(LEASES, ref.name, ref.namespace)
    return bool(lease and holder_of(lease) and is_resident(lease) and seconds_left(lease) > 0)


def choose_update(live: Json, update: UpdateRequest) -> Request | None:
    """None where the cluster has that already, or there is nothing later. Pure."""
    current, offered = dig(live, "status", "desired") or {}, mappings(live, "status", "availableUpdates")
    if update.version is not None and not is_version(update.version):
        raise UsageError(f'--to "{update.version}" is not a semantic version', "Write it like 1.2.3.")
    key, wanted = ("image", update.image) if update.image else ("version", update.version)
    updates_unknown = not offered and not holds(live, "RetrievedUpdates")
    why = f"no updates are known: {condition(live, 'RetrievedUpdates').get('message') or 'not checked yet'}"
    if wanted is None:
        if updates_unknown:
            raise CvoError(why)
        return Request(offered[0]["version"], offered[0]["image"], update.force) if offered else None
    if current.get(key) == wanted:
        return None
    matches = [release for release in offered if release.get(key) == wanted]
    for entry in () if matches else mappings(live, "status", "conditionalUpdates"):
        if dig(entry, "release", key) == wanted:
            if not (update.allow_not_recommended or update.force):
                message = condition({"status": entry}, "Recommended").get("message", "")
                raise RefusedError(
                    f"{entry['release']['version']} is not recommended for this cluster:\n{message}",
                    "Pass --allow-not-recommended to take that risk; the history records it.",
                )
            matches.append(entry["release"])
    if len({release["image"] for release in matches}) > 1:
        raise UsageError(f"{wanted} is offered as several images", "Choose one with --to-image.")
    if matches:
        return Request(matches[0]["version"], matches[0]["image"], update.force)
    if update.image:
        return Request("", update.image, update.force)
    if updates_unknown:
        raise UsageError(
            f"{wanted} cannot be found, since {why}", "Fix that error, or name its image with --to-image."
        )
    listed = ", ".join(release["version"] for release in offered) or "none"
    raise UsageError(
        f"{wanted} is not among the updates: {listed}", "For a release that is not, use --to-image."
    )


def pending(live: Json) -> str:
    """The version or image of a request that may yet take the cluster elsewhere, if any. Pure."""
    if request := spec.request(live):
        accepted = request.image == dig(live, "status", "desired", "image")
        return "" if accepted else request.version or request.image
    version = dig(live, "spec", "desiredUpdate", "version") or ""
    met = any(entry.get("version") == version for entry in mappings(live, "status", "history"))
    return "" if met else version


def target_image(live: Json) -> str:
    """The image that the cluster is to have. Pure."""
    if request := spec.request(live):
        return request.image
    if version := pending(live):
        raise RefusedError(
            f"the request for {version} does not name one available update",
            f"`{_command(live)}` lists them, and `{_command(live)} --clear` withdraws it.",
        )
    return str(dig(live, "status", "desired", "image"))


def _command(live: Json, words: str = "upgrade") -> str:
    return ReleaseRef(dig(live, "metadata", "name") or DEFAULT_REF.name).command(words)


async def send(client: Client, live: Json, request: Request | None) -> Json:
    """None withdraws the request. Accepted risks stay accepted."""
    if (
        request
        and request == spec.request(live)
        and condition(live, "ReleaseAccepted").get("status") == "False"
    ):
        await send(client, live, None)  # Only a change of the spec makes the operator try again at once.
    fields = spec.desired_update(request)
    keeps = request or dig(live, "spec", "desiredUpdate", "acceptRisks")
    return await retry_transient(
        lambda: client.patch(CLUSTER_VERSIONS, live, {"spec": {"desiredUpdate": fields if keeps else None}}),
        seconds=10,
    )


async def follow(
    client: Client, live: Json, image: str, seconds: float | None, report: Callable[[str], None]
) -> str:
    """Returns the version, once the release of that image is complete."""
    generation, name, reported = live["metadata"]["generation"], live["metadata"]["name"], ""
    async with Informer(client, CLUSTER_VERSIONS, "", named(name)).running() as informer:
        try:
            async with asyncio.timeout(seconds):
                while True:
                    found = informer.objects.get(("", name))
                    if found and found["metadata"]["generation"] >= generation:
                        version, text = _state(found, image, generation)
                        if version:
                            return version
                        if text and text != reported:
                            report(reported := text)
                    await informer.next_change()
        except TimeoutError:
            raise CvoError(
                f"timed out; the update goes on. {reported}",
                f"`{_command(live, 'explain')}` says what it waits for.",
            ) from None


def _state(live: Json, image: str, generation: int) -> tuple[str | None, str]:
    head, accepted = (mappings(live, "status", "history") or [{}])[0], condition(live, "ReleaseAccepted")
    if head.get("image") == image:
        done = is_completed(head) and not holds(live, "Progressing")
        return head.get("version") if done else None, condition(live, "Progressing").get("message", "")
    if target_image(live) != image:
        raise CvoError(
            "the request has been withdrawn or replaced", f"`{_command(live)}` shows how things stand."
        )
    if (dig(live, "status", "observedGeneration") or 0) < generation or image not in accepted.get(
        "message", ""
    ):
        return None, ""
    if accepted.get("status") == "False":
        raise RefusedError(
            f"the operator has refused it: {accepted['message']}",
            f"The request stands, and is tried again. `{_command(live)} --clear` withdraws it.",
        )
    return None, accepted["message"]
