"""Nine real add-ons as one release. They are not part of the repository."""

import tarfile

# Each one's run level, and its namespace if its files leave that to the user.
ADDONS = {
    "gateway-api": (10, None),
    "cert-manager": (10, "cert-manager"),
    "metallb": (10, None),
    "kube-prometheus": (20, None),
    "ingress-nginx": (20, None),
    "cloudnative-pg": (20, None),
    "argo-cd": (20, "argocd"),
    "vault": (20, "vault"),
    "metrics-server": (20, None),
}
VERSIONS = {"old": "1.0.0", "new": "2.0.0"}

_SETTINGS = {
    "kube-prometheus": """ignore = [
  { kind = "APIService" },
  { kind = "ClusterRole", name = "system:aggregated-metrics-reader" },
]""",
    "metrics-server": 'no-wait = [{ kind = "APIService" }]',
}


def unpack(reference, scratch):
    """Returns their folder, which then has old.toml and new.toml too."""
    with tarfile.open(reference / "addons.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    for age, version in VERSIONS.items():
        lines = [f'version = "{version}"']
        for name, (level, namespace) in ADDONS.items():
            lines += ["[[component]]", f'name = "{name}"', f"level = {level}", f'path = "{name}/{age}"']
            lines += [f'namespace = "{namespace}"' if namespace else "", _SETTINGS.get(name, "")]
        (scratch / "addons" / f"{age}.toml").write_text("\n".join(lines))
    return scratch / "addons"
