"""Writes the cluster's proxy and TLS settings into the manifests that ask for them."""

from collections.abc import Mapping

import orjson

from cvo.apply.errors import ManifestError
from cvo.kube.client import Client
from cvo.kube.resources import API_SERVERS, PROXIES, Resource
from cvo.objects import CONFIG_MAP, DAEMON_SET, DEPLOYMENT, Identity, Json, Kind, dig, mappings
from cvo.payload.manifests import INJECT_PROXY, INJECT_TLS
from cvo.payload.yaml_documents import Document, decode

_PROXY_VARIABLES = {"HTTP_PROXY": "httpProxy", "HTTPS_PROXY": "httpsProxy", "NO_PROXY": "noProxy"}
_SERVING_CONFIGS = (
    ("operator.openshift.io/v1alpha1", "GenericOperatorConfig"),
    ("config.openshift.io/v1", "GenericControllerConfig"),
)

# A TLS profile names ciphers as OpenSSL does; Go servers take IANA's names.
_MODERN = {
    name: name
    for name in ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")
}
_INTERMEDIATE = _MODERN | {
    f"ECDHE-{key}-{openssl}": f"TLS_ECDHE_{key}_WITH_{iana}"
    for openssl, iana in (
        ("AES128-GCM-SHA256", "AES_128_GCM_SHA256"),
        ("AES256-GCM-SHA384", "AES_256_GCM_SHA384"),
        ("CHACHA20-POLY1305", "CHACHA20_POLY1305_SHA256"),
    )
    for key in ("ECDSA", "RSA")
}
_OLD = (
    _INTERMEDIATE
    | {
        f"ECDHE-{key}-{openssl}": f"TLS_ECDHE_{key}_WITH_{iana}"
        for openssl, iana in (
            ("AES128-SHA256", "AES_128_CBC_SHA256"),
            ("AES128-SHA", "AES_128_CBC_SHA"),
            ("AES256-SHA", "AES_256_CBC_SHA"),
        )
        for key in ("ECDSA", "RSA")
    }
    | {
        "AES128-GCM-SHA256": "TLS_RSA_WITH_AES_128_GCM_SHA256",
        "AES256-GCM-SHA384": "TLS_RSA_WITH_AES_256_GCM_SHA384",
        "AES128-SHA256": "TLS_RSA_WITH_AES_128_CBC_SHA256",
        "AES128-SHA": "TLS_RSA_WITH_AES_128_CBC_SHA",
        "AES256-SHA": "TLS_RSA_WITH_AES_256_CBC_SHA",
        "DES-CBC3-SHA": "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    }
)
_PROFILES = {
    "Old": ("VersionTLS10", _OLD),
    "Intermediate": ("VersionTLS12", _INTERMEDIATE),
    "Modern": ("VersionTLS13", _MODERN),
}


def source_of(kind: Kind, annotations: Mapping[str, str]) -> Resource | None:
    """The kind whose object `cluster` has the settings that such a manifest asks for."""
    if kind in (DEPLOYMENT, DAEMON_SET) and annotations.get(INJECT_PROXY):
        return PROXIES
    return API_SERVERS if kind == CONFIG_MAP and annotations.get(INJECT_TLS) == "true" else None


async def inject(client: Client, body: Json) -> None:
    annotations = body["metadata"].get("annotations") or {}
    source = source_of(Identity.of(body).type, annotations)
    if source == PROXIES:
        inject_proxy(body, annotations[INJECT_PROXY].split(","), await client.get(PROXIES, "cluster"))
    elif source == API_SERVERS:
        inject_tls(body, await client.get(API_SERVERS, "cluster"))


def inject_proxy(workload: Json, names: list[str], proxy: Json | None) -> None:
    values = {variable: dig(proxy, "status", key) or "" for variable, key in _PROXY_VARIABLES.items()}
    if not any(values.values()):
        return
    pod = dig(workload, "spec", "template", "spec")
    containers = {c.get("name"): c for c in (*mappings(pod, "initContainers"), *mappings(pod, "containers"))}
    for name in names:
        if name not in containers:
            raise ManifestError(f'{INJECT_PROXY} names the container "{name}", which the pod template lacks')
        # Apply refuses a repeated name. The cluster's value wins, as the later of two would.
        kept = [entry for entry in mappings(containers[name], "env") if entry.get("name") not in values]
        containers[name]["env"] = kept + [{"name": key, "value": value} for key, value in values.items()]


def inject_tls(config_map: Json, api_server: Json | None) -> None:
    profile = dig(api_server, "spec", "tlsSecurityProfile") or {}
    version, ciphers = _PROFILES.get(profile.get("type", ""), _PROFILES["Intermediate"])
    suites = list(ciphers.values())
    if profile.get("type") == "Custom" and (custom := profile.get("custom")):
        version = custom.get("minTLSVersion", version)
        suites = [_OLD[name] for name in custom.get("ciphers") or () if name in _OLD]
    data = config_map.get("data")
    for key, text in data.items() if isinstance(data, dict) else ():
        documents = list(decode(f"{text}\n"))
        config = documents[0].value if len(documents) == 1 and isinstance(documents[0], Document) else None
        if config and (dig(config, "apiVersion"), dig(config, "kind")) in _SERVING_CONFIGS:
            serving = config["servingInfo"] if isinstance(config.get("servingInfo"), dict) else {}
            config["servingInfo"] = serving | {"minTLSVersion": version, "cipherSuites": suites}
            # JSON is YAML whose scalars no reader can mistype.
            config_map["data"][key] = orjson.dumps(config, option=orjson.OPT_INDENT_2).decode() + "\n"
