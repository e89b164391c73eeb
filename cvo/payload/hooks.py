"""Reads other tools' annotations: what an install or update leaves out, and when a hook runs."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from cvo.text import comma_separated

HOOK = "helm.sh/hook"

_LOCAL_CONFIG = "config.kubernetes.io/local-config"
# For each annotation, the hooks that run in an install or an update. A numbered layout applies them in place.
_APPLIED = {
    HOOK: {"pre-install", "post-install", "pre-upgrade", "post-upgrade", "crd-install"},
    "argocd.argoproj.io/hook": {"presync", "sync", "postsync"},
}


class Occasion(StrEnum):
    """What a hook runs before or after, as Helm names it."""

    INSTALL = "install"
    UPGRADE = "upgrade"
    ROLLBACK = "rollback"
    DELETE = "delete"

    @property
    def in_words(self) -> str:
        words = {"install": "an install", "upgrade": "an update", "rollback": "a rollback"}
        return words.get(self, "an uninstall")


class Hook(NamedTuple):
    """One turn of a Helm hook."""

    post: bool
    replace_failed: bool
    delete_on_success: bool
    delete_on_failure: bool


def turns(annotations: Mapping[str, str], occasion: Occasion) -> list[Hook] | None:
    """None for a manifest that is no hook, or is one that never runs."""
    named = comma_separated(annotations.get(HOOK, "").lower())
    others = {key: text for key, text in annotations.items() if key != HOOK}
    if not named or "crd-install" in named or why_skipped(others):
        return None
    default = "before-hook-creation"
    policies = comma_separated(annotations.get(f"{HOOK}-delete-policy", "").lower()) or [default]
    found = [
        Hook(
            post=when == "post",
            replace_failed=default in policies,
            delete_on_success="hook-succeeded" in policies,
            delete_on_failure="hook-failed" in policies,
        )
        for when in ("pre", "post")
        if f"{when}-{occasion}" in named
    ]
    return None if not found and why_skipped(annotations) else found


def weight(annotations: Mapping[str, str]) -> int:
    """Helm takes anything but a whole number for 0."""
    text = annotations.get(f"{HOOK}-weight", "")
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else 0


def why_skipped(annotations: Mapping[str, str]) -> str | None:
    for key, applied in _APPLIED.items():
        named = comma_separated(annotations.get(key, ""))
        if named and applied.isdisjoint(map(str.lower, named)):
            return f"it is marked {key}: {','.join(named)}, which is no part of an install or update"
    if annotations.get(_LOCAL_CONFIG, "false") != "false":
        return f"it is marked {_LOCAL_CONFIG}, so it is not meant for a cluster"
    return None
