"""Frozen releases and other archives as input that cannot be trusted."""

import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from cvo.errors import UsageError
from cvo.payload.release import load_release
from tests.support.components import documents, offline
from tests.support.manifests import config_map, write_files

STORED = Path(__file__).parents[2] / "stored/frozen-1"
INDEX = "release-manifests/cvo-components.json"
TEXT = "release-manifests/site_site.yaml.frozen"
CHART = {"Chart.yaml": "apiVersion: v2\nname: a\nversion: 1.0.0\n", "templates/a.yaml": "{{ 1 }}"}


@pytest.fixture(autouse=True)
def no_program_runs(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", lambda command, **_: pytest.fail(f"{command} was run"))


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(STORED, tmp_path / "copy")


def test_format_1_is_still_read():
    install, update = (offline(STORED, installing=each) for each in (True, False))
    assert [(task.identity.ref, task.source) for task in install.tasks] == [
        ("namespace/db", "cvo.toml:10"),
        ("job/db/first", "db/templates/hooks.yaml (rendered):1"),
        ("secret/db/db", "db/templates/secret.yaml (rendered):1"),
        ("configmap/default/site", "site.yaml:1"),
    ]
    job, secret, site = update.included[1:]
    assert (job.identity.name, job.no_wait, secret.made_up) == ("next", True, (("data", "password"),))
    assert (site.body()["data"], *map(str, site.ignored_fields)) == ({"a": "example.com"}, "data.b")
    assert (site.rule.current, update.release.metadata.previous) == ("true", ("0.9.0",))


def test_a_reader_of_numbered_layouts_refuses_it():
    with pytest.raises(UsageError, match=r"cvo-components\.json:1: apiVersion is missing"):
        load_release(STORED)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format": 1', '"format": 2, "more": 1', "it has format 2.* Use a newer cvo"),
        ('"format": 1', '"format": 0', "there is no format 0"),
        ('"format": 1', '"format": 1, "more": 1', "damaged: .*unknown field `more`"),
        ('"format": 1,', '"format": 1', r"json:3: the frozen release is damaged"),
        ('"1.0.0"', '"one"', "not a semantic version"),
        ('"1.0.0"', '"1.0.1"', "release-metadata: .* it says 1.0.0"),
        ('"name": "site"', '"name": "db"', "two components have one name"),
        ('"namespace": "db"', '"namespace": "../db"', "not a valid name"),
        ('"current": "true"', '"current": "("', "does not compile"),
        ('"data.b"', '"data["', "is not a path"),
        ('"site_site', '"absent', "names it, and it is missing"),
        ('"site_site', '"../release-manifests/site_site', "damaged: Expected `str` matching"),
        ('"site_site', f'"{STORED}/release-manifests/site_site', "damaged: Expected `str` matching"),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_index_is_refused(copy, old, new, said):
    (copy / INDEX).write_text((copy / INDEX).read_text().replace(old, new))
    with pytest.raises(UsageError, match=said):
        offline(copy)


@pytest.mark.parametrize(
    ("files", "options", "said"),
    [
        ({TEXT: ""}, {}, "does not match its digest"),
        ({INDEX: "[" * 100_000}, {}, "damaged"),
        ({"manifests/more.yaml": documents(config_map("c"))}, {}, "takes no further manifest"),
        ({}, {"sets": ("domain=a",)}, "--set cannot change .* frozen"),
        ({}, {"recursive": True}, "-R cannot change .* frozen"),
    ],
)
def test_a_frozen_release_cannot_be_changed(copy, files, options, said):
    with pytest.raises(UsageError, match=said):
        offline(write_files(copy, files), **options)


def archive(path, files, links=()):
    with tarfile.open(path, "w") as tar:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
        for name, kind, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, str(target)
            tar.addfile(member)
    return path


@pytest.mark.parametrize("as_image", [False, True])
@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ('path = "../outside/a.yaml"', "is not a file of the archive"),
        ('path = "../outside"', "is not a file of the archive"),
        ('path = "OUTSIDE/a.yaml"', "is not a file of the archive"),
        ('path = "OUTSIDE"', "is not a file of the archive"),
        ('path = "overlay"', "never rendered"),
        ('path = "overlay/kustomization.yaml"', "never rendered"),
        ('chart = "chart"', "never rendered"),
        ('chart = "OUTSIDE"', "never rendered"),
        ('chart = "oci://registry.invalid/chart"\nversion = "1.0.0"', "never rendered"),
    ],
)
def test_an_archive_or_image_is_neither_left_nor_rendered(tmp_path, setting, said, as_image):
    outside = write_files(tmp_path / "outside", {"a.yaml": documents(config_map("c"))})
    files = {f"chart/{name}": text for name, text in CHART.items()}
    files["overlay/kustomization.yaml"] = "resources: [../../outside/a.yaml]"
    files["cvo.toml"] = f'[[component]]\nname = "a"\n{setting.replace("OUTSIDE", str(outside))}'
    source = write_files(tmp_path / "image", files) if as_image else archive(tmp_path / "a.tar", files)
    with pytest.raises(UsageError, match=said):
        offline(source, is_image=as_image, pull_chart=lambda *_: pytest.fail("it was pulled"))


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_an_archive_s_links_lead_nowhere(tmp_path, kind):
    config = {"cvo.toml": '[[component]]\nname = "a"\npath = "a.yaml"'}
    stored = {f"release-manifests/{path.name}": path.read_text() for path in STORED.glob("*/*")}
    del stored[TEXT]
    for files, name in ((config, "a.yaml"), (stored, TEXT)):
        with pytest.raises(UsageError, match="links to something that is not a file of the archive"):
            offline(archive(tmp_path / "a.tar", files, [(name, kind, STORED / TEXT)]))


@pytest.mark.parametrize(
    ("name", "files", "options", "said"),
    [
        ("a.tar", {"kustomization.yaml": "resources: [/]"}, {}, "never rendered"),
        ("a.tar", CHART, {}, "Chart.yaml, not a manifest"),
        ("a.tgz", CHART | {"release-metadata": "{}"}, {}, "Chart.yaml, not a manifest"),
        ("a.tgz", CHART | {"release-manifests/a.yaml": "{}"}, {}, "apiVersion is missing"),
        (
            "a.tar",
            {f"1-a/{k}": v for k, v in CHART.items()} | {"b": ""},
            {"recursive": True},
            "never rendered",
        ),
    ],
)
def test_an_archive_with_no_cvo_toml_is_not_rendered(tmp_path, name, files, options, said):
    with pytest.raises(UsageError, match=said):
        offline(archive(tmp_path / name, files), **options)


def test_a_kept_field_that_is_not_there_is_passed_over(copy):
    index = json.loads((copy / INDEX).read_text())
    for text in index["components"][0]["chart"]["install"]:
        text["kept"] = [{"line": 1, "field": ["data", 7, "x"]}]
    write_files(copy, {INDEX: json.dumps(index)})
    assert [manifest.made_up for manifest in offline(copy).included] == [()] * 4
