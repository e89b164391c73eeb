"""Releases of components, and the programs that render them."""

import os
from pathlib import Path

import yaml

from cvo.cli.app import app
from cvo.cli.commands.release_new import new
from cvo.payload.components.detect import ComponentOptions
from cvo.payload.exclusion_rules import Selection
from cvo.payload.options import LoadOptions
from cvo.payload.selected_payload import select
from cvo.testenv.binaries import find_programs
from tests.support.manifests import write_files
from tests.support.runs import Rollout
from tests.support.tools import tool


def put_renderers_on_path(monkeypatch):
    """helm, and kubectl for kustomizations."""
    monkeypatch.setenv("PATH", f"{tool('helm').parent}{os.pathsep}{find_programs()}", prepend=os.pathsep)


def documents(*objects):
    return yaml.safe_dump_all(objects, width=1000)


def hook(obj, when, weight=None, delete=None):
    wanted = {"helm.sh/hook": when, "helm.sh/hook-weight": weight, "helm.sh/hook-delete-policy": delete}
    obj["metadata"]["annotations"] = {key: str(text) for key, text in wanted.items() if text is not None}
    return obj


def write_chart(folder, *templates, version="1.0.0", files=None):
    """Each template is text, or an object."""
    texts = (each if isinstance(each, str) else documents(each) for each in templates)
    about = {"Chart.yaml": f"apiVersion: v2\nname: app\nversion: {version}\n"}
    return write_files(folder, about | {"templates/all.yaml": "\n---\n".join(texts)} | (files or {}))


def offline(source, *, installing=True, namespace=None, version=None, **options):
    load = LoadOptions(source, version, namespace=namespace, components=ComponentOptions(**options))
    return select(load.load_offline(installing=installing), load.over(Selection()))


def frozen(*args, to="frozen"):
    """Runs `cvo release new` in this process. `to` is beside the first Path among the arguments."""
    target = next(each for each in args if isinstance(each, Path)).parent / to
    # A command keeps the help option of its first run, so it needs the settings that it would inherit.
    new.main([*map(str, args), "--to", str(target)], standalone_mode=False, **app.context_settings)
    return target


def start(cluster, source, ns, *, sets=(), **settings):
    options = ComponentOptions(sets=sets)
    return cluster._track(Rollout(cluster.kubeconfig, source, namespace=ns, components=options, **settings))
