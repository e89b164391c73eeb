"""Reads keyrings and signature stores: those that a release has for its updates, or those of the flags."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cvo.errors import UsageError
from cvo.objects import CONFIG_MAP, Json
from cvo.payload.selected_payload import Payload
from cvo.signatures.errors import SignatureError
from cvo.signatures.packets import public_keyring
from cvo.signatures.stores import is_file_url
from cvo.status.spec import is_url
from cvo.text import public_url

ANNOTATION = "release.openshift.io/verification-config-map"

_KEYRING, _STORE = "verifier-public-key-", "store-"
_MAX_KEYRING_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Trust:
    keyrings: Mapping[str, bytes]
    stores: tuple[str, ...]
    warnings: tuple[str, ...] = ()


def read_trust(payload: Payload) -> Trust | None:
    """From the first keyring ConfigMap, even an unmanaged one: an override does not change the trust."""
    for manifest in (payload.manifest(task) for task in payload.tasks if not task.disabled):
        if (
            manifest.identity.type == CONFIG_MAP
            and ANNOTATION in manifest.annotations
            and not manifest.deletes
        ):
            where = f"{manifest.source}: {manifest.identity}"
            try:
                return _trust(manifest.body(), where)
            except SignatureError as error:
                raise UsageError(
                    f"{where} cannot verify updates: {error}",
                    f"It needs {_KEYRING}NAME, from `gpg --export --armor`, and {_STORE}NAME, a URL.",
                ) from None
    return None


def given_trust(keyrings: Sequence[Path], stores: Sequence[str]) -> Trust:
    """From `--keyring` and `--signature-store`."""
    urls = dict.fromkeys(map(_store_url, stores))
    return Trust({str(path): _read_keyring(path) for path in keyrings}, tuple(urls))


def _read_keyring(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_KEYRING_BYTES + 1)
        if len(content) > _MAX_KEYRING_BYTES:
            raise SignatureError("it is larger than 1 MiB")
        return public_keyring(content)
    except OSError as error:
        raise UsageError(f"cannot read --keyring {path}: {error.strerror}") from None
    except SignatureError as error:
        advice = "`gpg --export --armor NAME` writes a keyring."
        raise UsageError(f"cannot use --keyring {path}: {error}", advice) from None


def _store_url(store: str) -> str:
    if is_url(store) or is_file_url(store):
        return store
    if store and Path(store).is_dir():
        return Path(store).resolve().as_uri()
    raise UsageError(
        f'--signature-store "{public_url(store)}" is not a folder, or an http://, https:// or file:/// URL',
        "Name the folder that `cvo release sign --store` wrote, or the URL that serves it.",
    )


def _trust(config_map: Json, where: str) -> Trust:
    keyrings, stores, warnings = {}, [], []
    for key, value in sorted(_entries(config_map).items()):
        if key.startswith(_KEYRING):
            try:
                keyrings[key] = public_keyring(value)
            except SignatureError as error:
                raise SignatureError(f"{key}: {error}") from None
        elif key.startswith(_STORE):
            stores.append(value.decode(errors="replace").strip())
            if not (is_url(stores[-1]) or is_file_url(stores[-1])):
                raise SignatureError(f"{key} is not an http://, https:// or file:/// URL")
        else:
            warnings.append(f'{where}: ignoring "{key}", which starts with neither {_KEYRING} nor {_STORE}')
    if not keyrings or not stores:
        raise SignatureError(f"it has no {'store' if keyrings else 'keyring'}")
    return Trust(keyrings, tuple(dict.fromkeys(stores)), tuple(warnings))


def _entries(config_map: Json) -> dict[str, bytes]:
    entries = {}
    for section in ("data", "binaryData"):
        values = config_map.get(section) or {}
        if not isinstance(values, dict):
            raise SignatureError(f"{section} is not a mapping")
        for key, text in values.items():
            if not isinstance(text, str):
                raise SignatureError(f"{key} is not a string")
            if key in entries:
                raise SignatureError(f"{key} is in both data and binaryData")
            try:
                entries[key] = text.encode() if section == "data" else base64.b64decode(text)
            except ValueError:
                raise SignatureError(f"{key} is not base64") from None
    return entries
