"""Reads the cluster's own settings for registries: pull secrets, mirrors and authorities."""

import asyncio
import base64
from dataclasses import replace

from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import CONFIG_MAPS, SECRETS, Resource
from cvo.objects import Json, dig
from cvo.operator.egress import read_egress
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError
from cvo.registry.mirror_sets import with_mirror_sets

_CONFIG = "config.openshift.io/v1"
_IMAGE_CONFIGS = Resource(_CONFIG, "Image", "images", False)
_MIRROR_SETS = (
    Resource(_CONFIG, "ImageDigestMirrorSet", "imagedigestmirrorsets", False),
    Resource(_CONFIG, "ImageTagMirrorSet", "imagetagmirrorsets", False),
    Resource(
        "operator.openshift.io/v1alpha1", "ImageContentSourcePolicy", "imagecontentsourcepolicies", False
    ),
)
# Of two entries for one registry, the later holds.
_PULL_SECRETS = (("openshift-config", "pull-secret"), ("openshift-cluster-version", "cvo-pull-secret"))


async def read_registry_access(client: Client) -> RegistryAccess:
    """The cluster's settings, on top of the process's own. They are read again for each pull."""
    egress = await read_egress(client)
    access = await asyncio.to_thread(RegistryAccess.from_environment)
    mirror_sets = [obj for resource in _MIRROR_SETS for obj in await _list_if_served(client, resource)]
    image_config = await client.get(_IMAGE_CONFIGS, "cluster")
    insecure = dig(image_config, "spec", "registrySources", "insecureRegistries")
    access = replace(
        access,
        egress=replace(egress, more_authorities=access.egress.more_authorities),
        conf=replace(access.conf, rules=with_mirror_sets(access.conf.rules, mirror_sets)),
        authorities_by_host=await _authorities(client, image_config),
        insecure_prefixes=tuple(map(str, insecure)) if isinstance(insecure, list) else (),
        login_advice=f"Put credentials for it in the Secret {'/'.join(_PULL_SECRETS[-1])}.",
    )
    for namespace, name in _PULL_SECRETS:
        if secret := await client.get(SECRETS, name, namespace):
            access = _with_secret(access, secret, f"the Secret {namespace}/{name}")
    return access


async def _list_if_served(client: Client, resource: Resource) -> list[Json]:
    """Any other failure stops the pull, since an unread object may forbid contacting the source."""
    try:
        return await client.list(resource)
    except ApiError as error:
        if error.code == 404:
            return []
        raise


async def _authorities(client: Client, image_config: Json | None) -> dict[str, str]:
    name = dig(image_config, "spec", "additionalTrustedCA", "name")
    config_map = await client.get(CONFIG_MAPS, str(name), "openshift-config") if name else None
    # A ConfigMap's key cannot hold a colon, so HOST:PORT is written HOST..PORT.
    return {key.replace("..", ":"): bundle for key, bundle in (dig(config_map, "data") or {}).items()}


def _with_secret(access: RegistryAccess, secret: Json, name: str) -> RegistryAccess:
    encoded = dig(secret, "data", ".dockerconfigjson") or dig(secret, "data", ".dockercfg")
    if not encoded:
        raise RegistryError(f"{name} has no .dockerconfigjson")
    try:
        return access.with_docker_config(base64.b64decode(encoded))
    except RegistryError as error:
        raise RegistryError(f"{name} is unusable: {error}") from None
