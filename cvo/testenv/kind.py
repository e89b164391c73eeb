"""Drives the stock `kind` program."""

import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import orjson

from cvo.errors import CvoError, UsageError
from cvo.payload.image_patterns import repository

# In kind's order, with how each one's version begins. Podman's stand-in for `docker` is not Docker.
_ENGINES = {
    "docker": "Docker version",
    "nerdctl": "nerdctl version",
    "finch": "finch version",
    "podman": "podman version",
}
_CHOICES = (*_ENGINES, "nerdctl.lima")
"""kind ignores any other value of KIND_EXPERIMENTAL_PROVIDER."""
_OR_LOCAL = "Or use `--provider local`, which needs neither."
_ENGINE_SECONDS = 30


def find_engine() -> str:
    """The container engine that kind will use. Raises UsageError if kind cannot work here."""
    if not shutil.which("kind"):
        raise UsageError(
            "kind is not on PATH", f"Install it (see kind.sigs.k8s.io), with Docker or Podman. {_OR_LOCAL}"
        )
    chosen = os.environ.get("KIND_EXPERIMENTAL_PROVIDER")
    if chosen in _CHOICES:
        sought, engine = chosen, chosen if shutil.which(chosen) else None
    else:
        sought, engine = " or ".join(_ENGINES), next(filter(_is_installed, _ENGINES), None)
    if engine is None:
        raise UsageError(
            f"kind needs a container engine, and there is no {sought} on PATH",
            f"Install Docker or Podman. {_OR_LOCAL}",
        )
    try:
        _run([engine, "ps"], timeout=_ENGINE_SECONDS)
    except CvoError as error:
        raise UsageError(
            f"{engine} is installed, but its engine does not answer: {error}",
            "Start it, and check that you may use it, or name another engine in KIND_EXPERIMENTAL_PROVIDER. "
            + _OR_LOCAL,
        ) from None
    return engine


def _is_installed(engine: str) -> bool:
    try:
        return _run([engine, "-v"], timeout=_ENGINE_SECONDS).startswith(_ENGINES[engine])
    except CvoError:
        return False


def is_remote() -> bool:
    """Whether the engine is on another machine, as it is with Docker in Docker."""
    return any(
        os.environ.get(name, "").startswith(("tcp:", "ssh:")) for name in ("DOCKER_HOST", "CONTAINER_HOST")
    )


def exists(name: str) -> bool:
    return name in _run(["kind", "get", "clusters"]).split()


def create(name: str, kubeconfig: Path, config: Path) -> None:
    flags = [f"--name={name}", f"--kubeconfig={kubeconfig}", f"--config={config}", "--wait=3m"]
    _run(["kind", "create", "cluster", *flags])


def version(engine: str, name: str) -> str:
    """The version of Kubernetes on the first node, such as v1.34.3."""
    return _run([engine, "exec", f"{name}-control-plane", "kubeadm", "version", "--output=short"]).strip()


def delete(name: str, kubeconfig: Path) -> None:
    # With no --kubeconfig, kind would edit the user's own.
    _run(["kind", "delete", "cluster", f"--name={name}", f"--kubeconfig={kubeconfig}"])


def has_image(engine: str, image: str) -> bool:
    try:
        _run([engine, "image", "inspect", "--", image])
    except CvoError:
        return False
    return True


def check_images(engine: str, images: Sequence[str]) -> None:
    for image in images:
        if not has_image(engine, image):
            raise UsageError(f"{engine} has no image {image}", "Build or pull it first.")


def load_as(engine: str, name: str, images: Mapping[str, str]) -> None:
    """Loads each image under the name that it maps to, and leaves the engine as it was."""
    aliases = {image: alias for image, alias in images.items() if alias != image}
    try:
        for image, alias in aliases.items():
            _run([engine, "tag", "--", image, alias])
        load(name, list(images.values()))
    finally:
        for alias in aliases.values():
            with suppress(CvoError):
                _run([engine, "rmi", "--", alias])


def kill_api_server(engine: str, name: str) -> None:
    """The kubelet starts its container again."""
    _run([engine, "exec", f"{name}-control-plane", "pkill", "-KILL", "-x", "kube-apiserver"])


def load(name: str, images: Sequence[str]) -> None:
    if not images:
        return
    engine = find_engine()
    if engine == "docker":  # This skips what the nodes already have, but kind can do it only with Docker.
        _run(["kind", "load", "docker-image", f"--name={name}", "--", *images])
    else:
        load_by_archive(engine, name, images)


def load_by_archive(engine: str, name: str, images: Sequence[str]) -> None:
    # Otherwise Podman saves the first image, and takes the others for more names of it.
    flags = ["--multi-image-archive"] if engine == "podman" else []
    with tempfile.TemporaryDirectory(prefix="cvo-images-") as folder:
        archive = Path(folder, "images.tar")
        _run([engine, "save", *flags, f"--output={archive}", "--", *images])
        _run(["kind", "load", "image-archive", f"--name={name}", str(archive)])
        renamed = names_for_pods(images, _names_in(archive))
    for old, new in renamed.items():
        for node in _run(["kind", "get", "nodes", f"--name={name}"]).split():
            if not node.endswith("-external-load-balancer"):
                _run(
                    [engine, "exec", node, "ctr", "--namespace=k8s.io", "images", "tag", "--force", old, new]
                )


def _names_in(archive: Path) -> list[str]:
    with tarfile.open(archive) as tar:
        manifest = tar.extractfile("manifest.json")
        assert manifest
        return [name for image in orjson.loads(manifest.read()) for name in image.get("RepoTags") or ()]


def names_for_pods(images: Sequence[str], saved: Collection[str]) -> dict[str, str]:
    """Podman saves `app:dev` as `localhost/app:dev`, but a pod's `app:dev` is `docker.io/library/app:dev`."""
    renamed = {}
    for image in images:
        tagged = f"{image}:latest" if repository(image) == image else image
        if f"localhost/{tagged}" in saved:
            path = tagged if "/" in tagged else f"library/{tagged}"
            renamed[f"localhost/{tagged}"] = f"docker.io/{path}"
    return renamed


def _run(command: list[str], timeout: float | None = None) -> str:
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CvoError(f"cannot run {command[0]}: {error}") from None
    if result.returncode:
        stderr = result.stderr.strip().splitlines()[-20:]
        raise CvoError("\n".join([f"`{' '.join(command[:3])}` failed:", *stderr]))
    return result.stdout
