"""Layouts, archives, templates and problems."""

import codecs
import json
import shutil
import tracemalloc
from pathlib import Path

import pytest

from cvo.errors import UsageError
from cvo.payload.errors import PayloadError
from cvo.payload.release import load_release
from tests.support.manifests import config_map, metadata, payload_of, write_files


def text(name, rest=""):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n{rest}"


def references(version, **images):
    tags = [{"name": name, "from": {"kind": "DockerImage", "name": image}} for name, image in images.items()]
    head = {"apiVersion": "image.openshift.io/v1", "kind": "ImageStream", "metadata": {"name": version}}
    return json.dumps(head | {"spec": {"tags": tags}})


def order(release):
    return [(m.identity.name, m.file.level) for m in release.manifests]


def problems(folder, files):
    with pytest.raises(PayloadError) as caught:
        load_release(write_files(folder, files))
    return [str(problem) for problem in caught.value.problems]


IMAGE_ROOT = {
    "manifests/0000_90_own_a.yaml": text("own"),
    "release-manifests/0000_10_b_a.json": json.dumps(config_map("b")),
    "release-manifests/0000_10_Z_a.yml": text("capital"),
    "release-manifests/odd.yaml": text("odd"),
    "release-manifests/release-metadata": metadata(
        "1.2.3", previous=["1.0.0"], metadata={"url": "https://a.invalid"}
    ),
}


def test_an_image_root_loads_its_own_manifests_first_and_each_folder_bytewise(tmp_path):
    release = load_release(write_files(tmp_path, IMAGE_ROOT))
    assert order(release) == [("own", "90"), ("capital", "10"), ("b", "10"), ("odd", None)]
    assert (release.version, release.metadata.previous, release.metadata.url) == (
        "1.2.3",
        ("1.0.0",),
        "https://a.invalid",
    )


def test_a_plain_folder_is_ordered_by_number(tmp_path):
    write_files(tmp_path, {f"{name}.yaml": text(f"n{name}") for name in ("10-b", "9-a", "010-c", "rest")})
    assert order(load_release(tmp_path)) == [
        ("n9-a", "9"),
        ("n010-c", "10"),
        ("n10-b", "10"),
        ("nrest", "last"),
    ]
    assert (load_release(tmp_path).version, load_release(tmp_path, version="2.0.0").version) == (
        "0.0.0",
        "2.0.0",
    )
    assert {task.namespace for task in payload_of(tmp_path, namespace="mine").tasks} == {"mine"}


@pytest.mark.parametrize("form", ["tar", "gztar", "xztar"])
@pytest.mark.parametrize("inside", [".", "release"])
def test_an_archive_is_the_same_release_as_its_folder(tmp_path, form, inside):
    folder = write_files(tmp_path / "release", IMAGE_ROOT)
    archive = shutil.make_archive(str(tmp_path / "a"), form, folder if inside == "." else tmp_path, inside)
    assert load_release(Path(archive)).manifests == load_release(folder).manifests
    assert load_release(Path(archive)).image == load_release(folder).image


@pytest.mark.parametrize("size", [0, 700, 2048])
def test_an_archive_that_was_cut_short_is_refused(tmp_path, size):
    folder = write_files(tmp_path / "release", {f"{n}.yaml": text(f"a{n}") for n in range(9)})
    archive = Path(shutil.make_archive(str(tmp_path / "a"), "tar", folder))
    archive.write_bytes(archive.read_bytes()[:size])
    with pytest.raises(UsageError, match="whole tar archive"):
        load_release(archive)


@pytest.mark.parametrize(
    "encode",
    [
        lambda plain: codecs.BOM_UTF8 + plain.encode(),
        lambda plain: plain.replace("\n", "\r\n").encode(),
        lambda plain: codecs.BOM_UTF16_LE + plain.replace("\n", "\r\n").encode("utf-16-le"),
        lambda plain: plain.rstrip("\n").encode(),
    ],
    ids=["bom", "crlf", "powershell", "no-final-newline"],
)
def test_an_encoding_changes_nothing(tmp_path, encode):
    files = {
        "release-metadata": metadata("1.0.0") + "\n",
        "1.yaml": text("a", "---\n" + text("b", "data:\n  k: |\n    é\n")),
    }
    plain = load_release(write_files(tmp_path / "a", files))
    other = load_release(write_files(tmp_path / "b", {name: encode(body) for name, body in files.items()}))
    assert (other.image, other.manifests) == (plain.image, plain.manifests)


def test_edited_content_is_another_image(tmp_path):
    assert len({load_release(write_files(tmp_path, {"1.yaml": text(name)})).image for name in "ab"}) == 2


def test_a_file_that_will_not_be_read_gets_a_warning(tmp_path):
    files = {"1.yaml": text("a"), "2.YAML": text("b"), "more/3.yaml": text("c"), "README.md": ""}
    release = load_release(write_files(tmp_path, files))
    assert len(release.manifests) == 1
    assert [warning.partition(":")[0] for warning in release.warnings] == [
        "2.YAML is not read",
        "more/3.yaml is not read",
    ]


def test_an_empty_file_gets_a_warning(tmp_path):
    files = {"1.yaml": text("a"), "2.yaml": "", "3.yaml": "# On purpose.\n"}
    assert load_release(write_files(tmp_path, files)).warnings == ("2.yaml is empty",)


def test_lists_are_expanded(tmp_path):
    typed = {"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "b"}}]}
    files = {"1.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": [config_map("a"), typed]})}
    assert [m.identity.ref for m in load_release(write_files(tmp_path, files)).manifests] == [
        "configmap/default/a",
        "configmap/b",
    ]


def test_only_manifests_are_templated(tmp_path):
    forms = '{{.ReleaseImage}} {{ .ClusterProfile }} {{ index .Images "a-b" }} '
    forms += '{{ "{{ $x \\"y\\" }}" }} {{- /* c */ -}} !'
    body = f"data:\n  k: |-\n    {forms}\n"
    files = {f"{folder}/0000_10_a_a.yaml": text("a", body) for folder in ("manifests", "release-manifests")}
    files["release-manifests/image-references"] = references("0.0.0", **{"a-b": "pull/spec"})
    release = load_release(write_files(tmp_path, files), image="r:1", profile="p")
    assert [m.body()["data"]["k"] for m in release.manifests] == ['r:1 p pull/spec {{ $x "y" }}!', forms]


def test_every_fault_is_listed_by_file_and_line(tmp_path):
    files = {
        "manifests/a.yaml": text("a", "data:\n  k: {{ .Nope }}\n  l: {{ .Images.absent }}\n"),
        "release-manifests/b.yaml": text("b", "  annotations:\n    on-purpose: true\n---\nkind: [\n"),
        "release-manifests/c.yaml": text(
            "c", "---\n" + text("c") + "---\napiVersion: v1\nmetadata: {}\n---\n- 1\n"
        ),
        "release-manifests/d.yaml": text("d", '  annotations: {release.openshift.io/delete: "yes"}\n'),
        "release-manifests/e.yaml": b"a: 1\nb: \xff\n",
        "release-manifests/release-metadata": metadata("1.0.0"),
        "release-manifests/image-references": references("2.0.0"),
    }
    expected = [
        "manifests/a.yaml:6: template: cannot evaluate {{ .Nope }}",
        'manifests/a.yaml:7: template: image-references has no image named "absent"',
        'release-manifests/b.yaml:6: metadata.annotations "on-purpose" must be a string, not a boolean',
        "release-manifests/b.yaml:8: invalid YAML",
        'release-manifests/c.yaml:6: duplicate resource: configmap "c" is also on line 1',
        "release-manifests/c.yaml:11: kind is missing",
        "release-manifests/c.yaml:12: metadata.name is missing",
        "release-manifests/c.yaml:14: expected an object",
        'release-manifests/d.yaml:5: release.openshift.io/delete must be "true"',
        "release-manifests/e.yaml:2: the file is neither UTF-8",
        "release-manifests/image-references:1: version from image-references (2.0.0) differs",
    ]
    found = problems(tmp_path, files)
    assert [problem[: len(start)] for problem, start in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"kind": "other", "version": "1.0.0"}', 'unrecognized Cincinnati metadata kind "other"'),
        (metadata(""), "missing required Cincinnati metadata version"),
        (metadata("v1.0"), 'invalid Cincinnati metadata version "v1.0"'),
        (metadata("1.0.0", previous="0.9.0"), "previous must be a list"),
        ("", "exactly one object"),
    ],
)
def test_faults_of_release_metadata(tmp_path, content, words):
    (problem,) = problems(tmp_path, {"1.yaml": text("a"), "release-metadata": content})
    assert problem.startswith("release-metadata:1: ")
    assert words in problem


def test_a_loaded_release_holds_little_more_than_its_manifests(tmp_path):
    body = "data:\n" + "".join(f"  key{number}: {'x' * 100}\n" for number in range(500))
    folder = write_files(tmp_path, {f"{number}.yaml": text(f"c{number}", body) for number in range(20)})
    load_release(folder)  # What it imports is not the release's.
    tracemalloc.start()
    try:
        release = load_release(folder)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 1.5 * sum(len(manifest.encoded) for manifest in release.manifests)
