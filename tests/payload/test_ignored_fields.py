"""The paths in `ignore`'s `fields`."""

import json

import pytest

from cvo.objects import Identity
from cvo.payload.components.config import read_config
from cvo.payload.ignored_fields import Where, doubt, parse_field
from tests.support.manifests import deployment, secret


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("spec.replicas", ("spec", "replicas")),
        (".spec.replicas", ("spec", "replicas")),
        ('metadata.annotations["a.b/c"]', ("metadata", "annotations", "a.b/c")),
        ("data['tls.crt']", ("data", "tls.crt")),
        ("spec.ports[0].port", ("spec", "ports", 0, "port")),
        ("webhooks[name=a.b.io].rules", ("webhooks", Where("name", "a.b.io"), "rules")),
        ('spec.items[name="a b]"]', ("spec", "items", Where("name", "a b]"))),
        ("webhooks[*].clientConfig.caBundle", ("webhooks", Where(), "clientConfig", "caBundle")),
        ("rules[*]", ("rules",)),
    ],
)
def test_a_path_is_read_and_can_be_written_again(text, path):
    assert parse_field(text).path == path
    assert parse_field(str(parse_field(text))).path == path


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("spec..replicas", "is not a path, from `..replicas` on"),
        ("spec.ports[-1]", "is not a path, from `[-1]` on"),
        ("spec.ports[name]", "is not a path"),
        ("data.*", "is not a path"),
        ("[*]", "is not a path"),
        (" ", "is not a path"),
        ("/spec/replicas", "is not a path"),
        ("$.spec.replicas", "is not a path"),
        ("kind", "says which object this is"),
        ("metadata", "says which object this is"),
        ('metadata["name"]', "says which object this is"),
        ("metadata.namespace", "says which object this is"),
        ("metadata.annotations.a.b/c", 'needs brackets: metadata.annotations["a.b/c"]'),
    ],
)
def test_a_bad_path_is_refused_with_its_line(text, said):
    config = '[[component]]\nname="a"\npath="a"\nignore=[\n{ kind="A" },\n{ kind="B", fields=[%s] },\n]'
    (error,) = read_config(config % json.dumps(text))
    assert error.line == 6
    assert said in str(error)


WEB = deployment("web", spec={"replicas": 1, "minReplicas": 1})
CONTAINERS = "spec.template.spec.containers"


@pytest.mark.parametrize(
    ("body", "text", "said"),
    [
        (WEB, "spec.replicas", ""),
        (WEB, "spec.paused", ""),
        (WEB, "spec.maxReplicas", ""),
        (WEB, f"{CONTAINERS}[name=istio-proxy]", ""),
        (WEB, "spec.replica", "did you mean spec.replicas?"),
        (WEB, f"{CONTAINERS}[name=mains].image", f"did you mean {CONTAINERS}[name=main].image?"),
        (WEB, f"{CONTAINERS}[1].image", f"{CONTAINERS} has no item 1"),
        (
            WEB,
            f"{CONTAINERS}.image",
            f"{CONTAINERS} is a list; choose its items with [*], [0] or [name=NAME]",
        ),
        (secret("s", "x", stringData={"tls.crt": ""}), 'data["tls.crt"]', ""),
        (secret("s", "x", stringData={"tls.crt": ""}), "data.tls.crt", 'did you mean data["tls.crt"]?'),
    ],
)
def test_only_a_path_that_looks_mistyped_is_doubted(body, text, said):
    assert doubt(parse_field(text), Identity.of(body).type, [body]) == said
