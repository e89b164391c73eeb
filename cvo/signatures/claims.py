"""The signed content of a signature: the JSON of containers-signature(5), read strictly."""

import json
from datetime import datetime
from typing import Any

from cvo import __version__
from cvo.objects import Json
from cvo.signatures.errors import SignatureError

_TYPE = "atomic container signature"


def claim(reference: str, digest: str, now: datetime) -> bytes:
    critical = {
        "type": _TYPE,
        "image": {"docker-manifest-digest": digest},
        "identity": {"docker-reference": reference},
    }
    optional = {"creator": f"cvo {__version__}", "timestamp": int(now.timestamp())}
    return json.dumps({"critical": critical, "optional": optional}, separators=(",", ":")).encode()


def check_claim(content: bytes, digest: str) -> None:
    """The reference is not compared, so that a mirrored release stays valid."""
    try:
        document = json.loads(content.decode(), object_pairs_hook=_reject_duplicate_keys)
    except (ValueError, RecursionError):
        raise SignatureError("its content is not JSON") from None
    top = _fields(document, "its content", "critical", "optional")
    critical = _fields(top.get("critical"), "critical", "type", "image", "identity")
    image = _fields(critical.get("image"), "critical.image", "docker-manifest-digest")
    identity = _fields(critical.get("identity"), "critical.identity", "docker-reference")
    optional = _fields(
        {} if top.get("optional") is None else top["optional"], "optional", "creator", "timestamp"
    )
    if critical.get("type") != _TYPE:
        raise SignatureError(f'critical.type is not "{_TYPE}"')
    if not isinstance(reference := identity.get("docker-reference"), str) or not reference:
        raise SignatureError("critical.identity.docker-reference is missing")
    if not isinstance(optional.get("creator"), str | None):
        raise SignatureError("optional.creator is not a string")
    if (time := optional.get("timestamp")) is not None and type(time) is not int:
        raise SignatureError("optional.timestamp is not an integer")
    if (signed := image.get("docker-manifest-digest")) != digest:
        raise SignatureError(f"it is for another digest, {signed}")


def _fields(value: object, name: str, *known: str) -> Json:
    if not isinstance(value, dict):
        raise SignatureError(f"{name} is missing, or is not a JSON object")
    if unknown := value.keys() - set(known):
        raise SignatureError(f'{name} has the unknown field "{min(unknown)}"')
    return value


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> Json:
    """Two readers could disagree on which one counts."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise SignatureError("its content repeats a field")
    return fields
