"""Finds the manifests that another tool's annotations keep out of an install and an update."""

from collections.abc import Mapping

from cvo.text import comma_separated

_LOCAL_CONFIG = "config.kubernetes.io/local-config"
# For each annotation, the hooks that run in an install or an update. cvo applies those in their place.
_APPLIED = {
    "helm.sh/hook": {"pre-install", "post-install", "pre-upgrade", "post-upgrade", "crd-install"},
    "argocd.argoproj.io/hook": {"presync", "sync", "postsync"},
}


def why_skipped(annotations: Mapping[str, str]) -> str | None:
    for key, applied in _APPLIED.items():
        named = comma_separated(annotations.get(key, ""))
        if named and applied.isdisjoint(map(str.lower, named)):
            return f"it is marked {key}: {','.join(named)}, which is no part of an install or update"
    if annotations.get(_LOCAL_CONFIG, "false") != "false":
        return f"it is marked {_LOCAL_CONFIG}, so it is not meant for a cluster"
    return None
