"""Tells whether another tool's pods already run with a chart's ConfigMaps and Secrets. Pure."""

from cvo.apply.field_sets import ABSENT, value_at
from cvo.apply.managed_fields import DATA, leftovers
from cvo.apply.request_body import normalize
from cvo.kube.resources import CONFIG_MAPS, SECRETS
from cvo.objects import CONFIG_MAP, SECRET, Json, dig
from cvo.payload.hooks import HOOK
from cvo.payload.manifests import Manifest


def is_configuration(manifest: Manifest) -> bool:
    """A hook's, such as a test's, need not be in the cluster."""
    return manifest.identity.type in (CONFIG_MAP, SECRET) and HOOK not in manifest.annotations


def has_same_data(manifest: Manifest, live: Json) -> bool:
    """Made-up values, and placeholders that someone has filled, do not count."""
    body = normalize(manifest.body(), SECRETS if manifest.identity.type == SECRET else CONFIG_MAPS, "")
    made_up = {path[-1] for path in manifest.made_up}
    dropped = (path for path in leftovers(live, body, is_adopted=False) if path[:1] in DATA)
    return not any(value_at(live, path) not in (ABSENT, {}) for path in dropped) and all(
        not value or key in made_up or value == dig(live, section, key)
        for section in ("data", "binaryData")
        for key, value in (body.get(section) or {}).items()
    )
