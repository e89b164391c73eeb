"""The example stack: a chart with a hook, a webhook and a custom resource, a kustomization and a file."""

import shutil

import pytest

from cvo.testenv import kind
from tests.support.components import put_renderers_on_path
from tests.support.examples import EXAMPLES
from tests.support.manifests import job, manifest, namespace, secret

WEBHOOK = manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "greeter")


def greeting(name, ns):
    return manifest("greeter.example.com/v1", "Greeting", name, ns)


def install_and_update(cluster, folder, *flags):
    """Yields after each."""
    stack = shutil.copytree(EXAMPLES / "stack", folder / "stack")
    cluster.spawn(stack, "--timeout", "3m", *flags).wait()
    certificate, hook = (
        cluster.get(secret("greeter", "greeter")),
        cluster.get(job("greeter-prepare", "greeter")),
    )
    yield "en"
    for file, old, new in (("cvo.toml", "1.0.0", "2.0.0"), ("greeter-values.yaml", ": en", ": fr")):
        (stack / file).write_text((stack / file).read_text().replace(old, new))
    flags = (*flags, "--set", "audience=all", "--prune")
    cluster.spawn(stack, "--timeout", "3m", *flags).wait()
    yield "fr"
    assert cluster.history() == [("2.0.0", "Completed"), ("1.0.0", "Completed")]
    assert cluster.get(secret("greeter", "greeter"))["data"] == certificate["data"]
    again = cluster.get(job("greeter-prepare", "greeter"))
    assert ("an install" in str(hook["spec"]), "an update" in str(again["spec"])) == (True, True)
    assert again["status"]["succeeded"] == 1
    result = cluster.cvo("diff", "--payload", stack, *flags)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout


def test_it_installs_and_updates(cluster, tmp_path, monkeypatch):
    put_renderers_on_path(monkeypatch)
    texts = [
        cluster.get(greeting("front-page", "site"))["spec"]["text"]
        for _ in install_and_update(cluster, tmp_path)
    ]
    assert texts == ["Hello, world", "Hello, all"]


@pytest.mark.kind
def test_on_kind_its_webhook_sees_each_custom_resource(shared_kind, image_builds, tmp_path, monkeypatch):
    put_renderers_on_path(monkeypatch)
    cluster, images = shared_kind, image_builds["examples"].result()
    kind.load(cluster.folder.context, images)
    try:
        for language in install_and_update(
            cluster, tmp_path, "--set", "webhook=true", "--set", f"image={images[0]}"
        ):
            assert cluster.get(greeting("front-page", "site"))["spec"]["language"] == language
            assert cluster.get(greeting("default", "greeter"))["spec"]["language"]
    finally:
        cluster.stop_runs()
        for obj in (WEBHOOK, namespace("greeter"), namespace("site")):
            cluster.delete(obj)
        cluster.forget_release()
