"""Renders a kustomization. Neither program runs a plugin unless it is told to."""

import shutil
from pathlib import Path

from cvo.payload.components.programs import RenderError, run

FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def build(folder: Path) -> str:
    for name, verb in (("kustomize", "build"), ("kubectl", "kustomize")):
        if program := shutil.which(name):
            try:
                return run([program, verb, folder.absolute()])
            except RenderError as error:
                raise RenderError(f"the kustomization does not build: {error}") from None
    raise RenderError(
        "a kustomization needs kustomize or kubectl, and neither is on PATH. "
        "Install one: https://kubectl.docs.kubernetes.io/installation/"
    )
