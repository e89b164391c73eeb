"""Finds what SOPS has encrypted. The API server would take the ciphertext for the value."""

from collections.abc import Iterator
from typing import Any

from cvo.objects import FieldPath, dig
from cvo.payload.field_paths import strings
from cvo.payload.yaml_documents import Document

ADVICE = "decrypt it first, as with `sops --decrypt`, and give cvo the result"

# The second is the first in base64, as when a Secret is generated from an encrypted file.
_STARTS = ("ENC[AES256_GCM,", "RU5DW0FFUzI1Nl9HQ00s")


def encrypted_field(document: Document) -> FieldPath | None:
    """The first, if there is any."""
    if not any(mark in document.text for mark in (*_STARTS, "sops")):
        return None
    return next(_encrypted(document.value), None)


def _encrypted(value: Any) -> Iterator[FieldPath]:
    if dig(value, "kind") == "SopsSecret":  # An operator decrypts this kind in the cluster.
        return
    yield from (path for path, text in strings(value) if text.startswith(_STARTS))
    if dig(value, "sops", "mac") or dig(value, "sops", "lastmodified"):
        yield ("sops",)
