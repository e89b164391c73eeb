"""Lays out a control plane's folder: its credentials, and the command line of each program."""

import base64
import os
import platform
import socket
from contextlib import ExitStack
from pathlib import Path

import orjson

from cvo import pki
from cvo.testenv import binaries

ADMIN_KUBECONFIG = "kubeconfig"
EGRESS_SOCKET = "egress.sock"
"""Relative to the cluster's folder, whose own path may be too long for a socket's address."""

# Any client of etcd can read every Secret, so it listens on sockets in the cluster's private folder.
# TLS would cost a handshake for each kind, and a slower gRPC server. etcd wants a port in each name.
ETCD_SOCKETS = ("etcd.sock:0", "etcd-peer.sock:0")

# With no kubelet to send heartbeats, these would mark the node NotReady and evict its pods.
_CONTROLLERS = "*,-node-lifecycle-controller,-taint-eviction-controller"

_NAMES_IN_A_POD = (
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
)

FEATURE_GATES = {"1.29": ["ValidatingAdmissionPolicy"]}
"""For each minor, what the harness needs and that minor leaves off."""
BETA_APIS = {"1.29": ["admissionregistration.k8s.io/v1beta1"]}


def prepare(folder: Path, programs: Path, context: str) -> dict[str, list[str]]:
    """Writes fresh credentials into `folder`, and returns the commands, which must run there."""
    folder.chmod(0o700)  # It may have been there before, and nothing else guards etcd.
    (api_port,) = free_ports(1)
    etcd_url, peer_url = (f"unix://{name}" for name in ETCD_SOCKETS)
    authorities = {name: pki.issue(f"cvo-{name}") for name in ("ca", "node-ca", "proxy-ca")}
    for name, authority in authorities.items():
        pki.write_private(folder / f"{name}.crt", authority.certificate_pem)
    pki.issue("node", authorities["node-ca"]).save(folder, "node")
    pki.issue("front-proxy-client", authorities["proxy-ca"]).save(folder, "proxy-client")
    cluster_ca = authorities["ca"]
    pki.issue("kube-apiserver", cluster_ca, hosts=_NAMES_IN_A_POD).save(folder, "apiserver")
    pki.write_private(folder / "service-accounts.key", pki.issue("service-accounts").key_pem)
    admin = pki.issue("admin", cluster_ca, "system:masters")
    user = {
        "client-certificate-data": _base64(admin.certificate_pem),
        "client-key-data": _base64(admin.key_pem),
    }
    server = f"https://127.0.0.1:{api_port}"
    pki.write_private(
        folder / ADMIN_KUBECONFIG, kubeconfig(context, server, cluster_ca.certificate_pem, user)
    )
    (folder / "egress.json").write_bytes(_egress_configuration())

    etcd = {
        "data-dir": "etcd",
        "listen-client-urls": etcd_url,
        "advertise-client-urls": etcd_url,
        "listen-peer-urls": peer_url,
        "initial-advertise-peer-urls": peer_url,
        "initial-cluster": f"default={peer_url}",
        "unsafe-no-fsync": "true",
        "election-timeout": "500",  # The least that the default heartbeat allows. A faster one is never idle.
        "logger": "zap",
        "log-level": "warn",
    }
    api_server = {
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": str(api_port),
        "endpoint-reconciler-type": "none",
        "egress-selector-config-file": "egress.json",
        "etcd-servers": etcd_url,
        "tls-cert-file": "apiserver.crt",
        "tls-private-key-file": "apiserver.key",
        "client-ca-file": "ca.crt",
        "requestheader-client-ca-file": "proxy-ca.crt",
        "proxy-client-cert-file": "proxy-client.crt",
        "proxy-client-key-file": "proxy-client.key",
        "requestheader-allowed-names": "front-proxy-client",
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "kubelet-certificate-authority": "node-ca.crt",
        "kubelet-client-certificate": "node.crt",
        "kubelet-client-key": "node.key",
        "kubelet-preferred-address-types": "InternalIP",
        "authorization-mode": "RBAC",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": "service-accounts.key",
        "service-account-signing-key-file": "service-accounts.key",
        "service-cluster-ip-range": "10.96.0.0/16",
        "allow-privileged": "true",
        "disable-admission-plugins": "TaintNodesByCondition",
        "profiling": "false",
    }
    minor = binaries.minor_of(programs)
    for flag, by_minor in (("feature-gates", FEATURE_GATES), ("runtime-config", BETA_APIS)):
        if minor in by_minor:
            api_server[flag] = ",".join(f"{name}=true" for name in by_minor[minor])
    controller_manager = {
        "kubeconfig": ADMIN_KUBECONFIG,
        "secure-port": "0",
        "leader-elect": "false",
        "controllers": _CONTROLLERS,
        "root-ca-file": "ca.crt",
        "service-account-private-key-file": "service-accounts.key",
        "kube-api-qps": "1000",
        "kube-api-burst": "2000",
        "flex-volume-plugin-dir": "volume-plugins",
    }
    flags = {"etcd": etcd, "kube-apiserver": api_server, "kube-controller-manager": controller_manager}
    return {
        name: [str(programs / name), *(f"--{flag}={value}" for flag, value in values.items())]
        for name, values in flags.items()
    }


def program_environment() -> dict[str, str]:
    # etcd takes settings from the environment too, and refuses those that its flags repeat.
    # An HTTP proxy on loopback would carry the API server's calls off the machine.
    environment = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith("ETCD_") and not key.upper().endswith("_PROXY")
    }
    if platform.machine() in ("aarch64", "arm64"):
        environment["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # etcd 3.4 does not start on Arm without it.
    environment.setdefault("GOGC", "300")  # Memory is cheaper than a laptop's cores.
    return environment


def audit_flags(folder: Path, policy: bytes, log: Path) -> list[str]:
    (folder / "audit.json").write_bytes(policy)
    return ["--audit-policy-file=audit.json", f"--audit-log-path={log}", "--audit-log-maxsize=10000"]


def kubeconfig(
    name: str, server: str, authority: bytes, user: dict[str, str], namespace: str = "default"
) -> bytes:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [
            {"name": name, "cluster": {"server": server, "certificate-authority-data": _base64(authority)}}
        ],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
    }
    # JSON, so that a program with no YAML parser can read it too.
    return orjson.dumps(config, option=orjson.OPT_INDENT_2)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _egress_configuration() -> bytes:
    """`cluster` is Services, pods and nodes. `controlplane` is webhooks with a URL."""
    connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": EGRESS_SOCKET}}}
    selections = [{"name": name, "connection": connection} for name in ("cluster", "controlplane")]
    kind = {"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration"}
    return orjson.dumps(kind | {"egressSelections": selections})
