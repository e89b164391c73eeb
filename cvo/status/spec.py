"""Reads a ClusterVersion's spec: what is wrong with it, and which release it asks for."""

import re
import uuid
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from cvo.objects import Json, dig, mappings
from cvo.payload import capabilities
from cvo.payload.metadata import is_version
from cvo.text import public_url

_UPDATE = "spec.desiredUpdate"


class Request(NamedTuple):
    version: str
    """Empty where the payload is to say."""
    image: str
    force: bool = False


def problems(live: Json) -> list[str]:
    spec = live.get("spec") or {}
    found = [*_upstream(spec.get("upstream")), *_cluster_id(spec.get("clusterID")), *_capabilities(spec)]
    return found + list(filter(None, [_update_problem(live)]))


def describe(found: list[str]) -> str:
    bullets = "".join(f"* {problem}\n" for problem in found)
    return "The cluster version is invalid:" + (f" {found[0]}" if len(found) == 1 else f"\n{bullets}")


def request(live: Json) -> Request | None:
    """An invalid request counts as none."""
    update = dig(live, "spec", "desiredUpdate")
    if not update or _update_problem(live):
        return None
    version, force = update.get("version") or "", update.get("force") is True
    if update.get("image"):
        return Request(version, update["image"], force)
    if update.get("architecture") == "Multi" and dig(live, "status", "desired", "architecture") != "Multi":
        version = dig(live, "status", "desired", "version")
    return next((Request(version, offer["image"], force) for offer in _offers(live, version)), None)


def desired_update(request: Request | None) -> Json:
    """A merge patch of spec.desiredUpdate, which leaves nothing of an earlier request but accepted risks."""
    given = {key: value for key, value in request._asdict().items() if value} if request else {}
    return dict.fromkeys((*Request._fields, "architecture")) | given


def _invalid(field: str, value: object, why: str) -> str:
    return f'{field}: Invalid value: "{value}": {why}'


def is_url(url: object) -> bool:
    if not isinstance(url, str) or not re.fullmatch(r"https?://[^\x00-\x20]+", url):
        return False
    try:
        return bool(urlsplit(url).hostname) and urlsplit(url).port != 0
    except ValueError:
        return False


def _upstream(url: object) -> Iterator[str]:
    if url and not is_url(url):
        yield _invalid("spec.upstream", public_url(str(url)), "must be a valid URL or empty")


def _cluster_id(text: object) -> Iterator[str]:
    try:
        parsed = uuid.UUID(str(text))
    except ValueError:
        parsed = uuid.UUID(int=0)
    if text and parsed.version != 4:
        kind = "a version-4" if parsed.variant == uuid.RFC_4122 else "an RFC4122-variant"
        yield _invalid("spec.clusterID", text, f"must be {kind} UUID")


def _capabilities(spec: Json) -> Iterator[str]:
    baseline = dig(spec, "capabilities", "baselineCapabilitySet")
    if baseline and baseline not in capabilities.BASELINES:
        why = f"must be one of {', '.join(capabilities.BASELINES)}"
        yield _invalid("spec.capabilities.baselineCapabilitySet", baseline, why)
    for name in dig(spec, "capabilities", "additionalEnabledCapabilities") or ():
        if name not in capabilities.ALL:
            yield _invalid("spec.capabilities.additionalEnabledCapabilities", name, "is not a capability")


def _update_problem(live: Json) -> str | None:
    update = dig(live, "spec", "desiredUpdate")
    if update is None:
        return None
    version, image = dig(update, "version"), dig(update, "image")
    if not any(dig(update, key) for key in ("architecture", "version", "image", "acceptRisks")):
        return f"{_UPDATE}: Required value: must specify architecture, version, or image"
    if image and not isinstance(image, str):
        return _invalid(f"{_UPDATE}.image", image, "must be an image reference")
    if version and not is_version(version):
        return _invalid(f"{_UPDATE}.version", version, "must be a semantic version (1.2.3[-...])")
    if not version or image:
        return None
    offers = _offers(live, version)
    if len(offers) > 1:
        why = "there are multiple possible payloads for this version, specify the exact image"
    elif offers or any(entry.get("version") == version for entry in mappings(live, "status", "history")):
        return None
    else:
        why = "when image is empty the update must be an available update"
    return _invalid(f"{_UPDATE}.version", version, why)


def _offers(live: Json, version: str) -> list[Json]:
    listed = mappings(live, "status", "availableUpdates")
    return [offer for offer in listed if offer.get("version") == version and offer.get("image")]
