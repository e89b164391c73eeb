"""`cvo release new`"""

import json
import os

import pytest

from cvo.payload.release import load_release
from tests.support.manifests import config_map, write_files
from tests.support.runs import cvo

REFERENCES = """apiVersion: image.openshift.io/v1
kind: ImageStream
spec: {tags: [{name: %s, from: {kind: DockerImage, name: %s}}]}
"""


def holding(name, **data):
    return json.dumps(config_map(name, data=data))


@pytest.fixture
def new(tmp_path):
    write_files(
        tmp_path,
        {
            "dns_operator/manifests/01_app.yaml": holding(
                "dns",
                version="0.0.1-snapshot",
                image="a.invalid/dns:latest",
                other="a.invalid/dns-proxy:latest",
            ),
            "dns_operator/manifests/0000_90_dns_late.yaml": holding("late", image="a.invalid/dns@sha256:ab"),
            "dns_operator/manifests/image-references": REFERENCES % ("dns", "a.invalid/dns"),
            "dns_operator/manifests/OWNERS": "",
            "dns_operator/vendor/0000_10_api_crd.yaml": holding("crd"),
            "web/app.yaml": holding(
                "web", kubernetes="0.0.1-snapshot-kubernetes", image="a.invalid/dns:latest"
            ),
            "web/image-references": REFERENCES % ("web", "a.invalid/web:1"),
        },
    )
    return lambda *args: cvo("release", "new", "--version", "1.2.3", *args, cwd=tmp_path)


ALL = ("dns_operator/manifests", "web", "--add", "dns-operator=dns_operator/vendor/*.yaml")
CHOICES = ("--image", "dns=b.invalid/dns@sha256:12", "--component-version", "kubernetes=1.34.0")


def test_files_are_placed_and_placeholders_filled(new, tmp_path):
    assert new(*ALL, *CHOICES, "--previous", "1.0.0", "--to", "out").returncode == 0
    release = load_release(tmp_path / "out")
    assert (release.version, release.metadata.previous) == ("1.2.3", ("1.0.0",))
    assert {m.file.name: m.body()["data"] for m in release.manifests} == {
        "0000_10_api_crd.yaml": {},
        "0000_50_dns-operator_01_app.yaml": {
            "version": "1.2.3",
            "image": "b.invalid/dns@sha256:12",
            "other": "a.invalid/dns-proxy:latest",
        },
        "0000_50_web_app.yaml": {"kubernetes": "1.34.0", "image": "a.invalid/dns:latest"},
        "0000_90_dns_late.yaml": {"image": "b.invalid/dns@sha256:12"},
    }
    tags = json.loads((tmp_path / "out/release-manifests/image-references").read_text())["spec"]["tags"]
    assert [tag["from"]["name"] for tag in tags] == ["b.invalid/dns@sha256:12", "a.invalid/web:1"]


def test_equal_input_gives_equal_bytes(new, tmp_path):
    new(*ALL, *CHOICES, "--to", "one.tar.gz")
    os.utime(tmp_path / "web/app.yaml", (0, 0))
    new(ALL[1], ALL[0], *ALL[2:], *CHOICES, "--to", "two.tar.gz")
    assert (tmp_path / "one.tar.gz").read_bytes() == (tmp_path / "two.tar.gz").read_bytes()
    assert len(load_release(tmp_path / "one.tar.gz").manifests) == 4


def test_a_checkout_a_renamed_addition_and_files_that_are_not_read(new, tmp_path):
    write_files(tmp_path, {"dns_operator/manifests/more/a.yaml": ""})
    result = new(
        "dns_operator", "--add", "dns_operator/vendor/0000_10_api_crd.yaml:00_crd.yaml", "--to", "out"
    )
    assert "manifests/more is not read" in result.stderr
    assert load_release(tmp_path / "out").manifests[0].file.name == "0000_50_dns-operator_00_crd.yaml"


def test_two_files_of_one_name_are_both_kept(new, tmp_path):
    write_files(tmp_path, {"other/0000_90_dns_late.yaml": holding("second")})
    new("dns_operator/manifests", "other", "--to", "out")
    assert [m.file.name for m in load_release(tmp_path / "out").manifests][1:] == [
        "0000_90_dns_late.yaml",
        "0000_90_dns_late_2.yaml",
    ]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["web"], "web/app.yaml:1: 0.0.1-snapshot-kubernetes has no value"),
        (["broken"], "broken/a.yaml:2: invalid YAML"),
        (["dns_operator/manifests", "--image", "dsn=x"], "names the image dsn"),
        (["dns_operator/manifests", "--add", "absent/*"], "no .yaml, .yml or .json file at absent/*"),
        (["dns_operator/manifests", "broken"], 'disagree on the image "dns"'),
        (["dns_operator/manifests", "--to", "web"], "web already exists"),
    ],
)
def test_a_fault_names_its_place_and_nothing_is_written(new, tmp_path, args, words):
    write_files(
        tmp_path, {"broken/a.yaml": "a: 1\nb: [\n", "broken/image-references": REFERENCES % ("dns", "c")}
    )
    before = sorted(tmp_path.rglob("*"))
    result = new("--to", "out", *args)
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr
    assert sorted(tmp_path.rglob("*")) == before
