"""Reads the cluster's own settings for reaching the outside."""

import asyncio

from cvo.kube.client import Client
from cvo.kube.resources import CONFIG_MAPS, PROXIES
from cvo.net.http import EgressConfig
from cvo.objects import dig

_PROXY_FIELDS = {"http": "httpProxy", "https": "httpsProxy", "no": "noProxy"}


async def read_egress(client: Client) -> EgressConfig:
    """Where Proxy `cluster` sets nothing, the process's environment holds."""
    proxy, bundle = await asyncio.gather(
        client.get(PROXIES, "cluster"),
        client.get(CONFIG_MAPS, "trusted-ca-bundle", "openshift-config-managed"),
    )
    proxies = {
        key: str(text) for key, field in _PROXY_FIELDS.items() if (text := dig(proxy, "status", field))
    }
    return EgressConfig(proxies or EgressConfig().proxies, dig(bundle, "data", "ca-bundle.crt") or "")
