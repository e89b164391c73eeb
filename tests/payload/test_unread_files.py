"""Which files count as manifests that go unread."""

import gzip
import tarfile

import pytest
import yaml

from cvo.payload import sources
from cvo.payload.release import load_release
from tests.support.manifests import config_map, write_files

APP, WEB = yaml.dump(config_map("app")), yaml.dump(config_map("web"))


@pytest.mark.parametrize(
    ("path", "content"),
    [
        *((path, WEB) for path in ("sub/web.yaml", "a/b/c/d/e/web.yml", ".off/web.yaml", "sub/web.yml.txt")),
        *(
            (path, WEB)
            for path in ("web.YAML", "web.yml.txt", "web.ymal", "web.yaml.disabled", "web.yaml.bak")
        ),
        ("manifests/web.yaml", WEB),
        ("web", "# The web tier.\n---\n" + WEB),
        ("sub/web.json", '{"apiVersion":"v1","kind":"ConfigMap"}'),
        ("sub/web.yaml", WEB.encode("utf-16")),
        ("web.yaml.gz", gzip.compress(WEB.encode(), mtime=0)),
        *(("web.yaml", nothing) for nothing in ("", " \n", "---\n", "null\n")),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_file_that_looks_like_a_manifest_and_gives_none_is_named(tmp_path, path, content):
    folder = write_files(tmp_path / "r", {"app.yaml": APP, path: content})
    with tarfile.open(tmp_path / "r.tar", "w") as archive:
        archive.add(folder, "r")
    for release in map(load_release, (folder, tmp_path / "r.tar")):
        assert [text.split()[0] for text in (*release.unread, *release.warnings)] == [path, path]


def test_other_files_are_not(tmp_path):
    files = {
        "README.md": WEB,
        "install.sh": f"#!/bin/sh\nkubectl apply -f - <<EOF\n{WEB}EOF\n",
        "logo.png": b"\x89PNG\xff",
        "values.yaml": "kind: DaemonSet",
        "off.yaml": "# On purpose.\n",
        "ci/settings.yaml": "stages: [a]",
        "copy/app.yaml": APP,
        **dict.fromkeys(("app.yaml.bak", "app.yaml~", ".app.yaml.swp", ".git/a.yaml", "..data/a.yaml"), WEB),
    }
    assert load_release(write_files(tmp_path, {"app.yaml": APP} | files)).unread == ()


@pytest.mark.parametrize(
    ("link", "target", "said"),
    [
        ("manifests", "gone", "manifests cannot be read: it is a broken link"),
        ("a/web.yaml", "gone", "a/web.yaml cannot be read"),
        ("a/loop", "..", "the folder a/loop/a/loop/ cannot be searched"),
        ("self", "self", "self cannot be read"),
    ],
)
def test_a_link_that_leads_nowhere_may_have_led_to_manifests(tmp_path, link, target, said):
    write_files(tmp_path, {"release-manifests/app.yaml": APP, "a/README": ""})
    (tmp_path / link).symlink_to(target)
    assert any(text.startswith(said) for text in load_release(tmp_path).unread)


def test_a_search_that_is_cut_short_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILES", 1)
    release = load_release(write_files(tmp_path, {"manifests/app.yaml": APP, "a/b": ""}))
    assert (len(release.manifests), release.unread) == (
        1,
        ("the folder a/ cannot be searched for manifests",),
    )
