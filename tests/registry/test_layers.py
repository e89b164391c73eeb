import gzip
import io
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvo.registry import merge_layers
from cvo.registry.errors import RegistryError
from cvo.registry.read_layer import LayerReader, Limits, zstd

SYM, HARD = tarfile.SYMTYPE, tarfile.LNKTYPE
SKIPPABLE = b"\x5a\x2a\x4d\x18\x02\0\0\0ab"


def tar(entries):
    """Each value is a file's content, or a type and a link's target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, value in entries.items():
            entry = tarfile.TarInfo(name)
            if isinstance(value, bytes):
                entry.size = len(value)
            else:
                entry.type, entry.linkname = value
            archive.addfile(entry, io.BytesIO(value) if entry.size else None)
    return buffer.getvalue()


def unpack(*layers, **limits):
    with tempfile.TemporaryDirectory() as scratch:
        store, root = Path(scratch, "store"), Path(scratch, "root")
        store.mkdir()
        reader = LayerReader(store, Limits(**limits))
        blobs = [io.BytesIO(layer if isinstance(layer, bytes) else tar(layer)) for layer in layers]
        merge_layers.write(merge_layers.stack(map(reader.read, blobs)), root, reader)
        assert {path.name for path in Path(scratch).iterdir()} == {"store", "root"}
        assert {path.name for path in root.iterdir()} == {"manifests", "release-manifests"}
        assert not any(path.is_symlink() for path in root.rglob("*"))
        return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_removals_reach_only_lower_layers():
    lower = {"manifests/a": b"1", "manifests/b": b"1", "release-manifests/c": b"1", "etc/d": b"1"}
    upper = {"release-manifests/e": b"2", "release-manifests/.wh..wh..opq": b"", "./manifests/.wh.a": b""}
    assert unpack(lower, b"", upper) == {"manifests/b": b"1", "release-manifests/e": b"2"}


def test_a_symlink_follows_a_replaced_file_and_a_hard_link_does_not():
    lower = {"manifests/a": b"1", "manifests/s": (SYM, "a"), "manifests/h": (HARD, "manifests/a")}
    files = unpack(lower, {"manifests/a": b"2"})
    assert (files["manifests/s"], files["manifests/h"]) == (b"2", b"1")


@pytest.mark.parametrize("between", [b"", SKIPPABLE], ids=["frames", "skippable-frames"])
def test_a_zstd_layer_may_be_cut_into_frames_anywhere(between):
    files = {"manifests/a": b"1" * 2000, "manifests/b": b"2"}
    archive = tar(files)
    frames = [between + zstd.compress(archive[at : at + 300]) for at in range(0, len(archive), 300)]
    assert unpack(b"".join(frames) + between, zstd.compress(b"")) == files


@pytest.mark.parametrize("empty", [SKIPPABLE, gzip.compress(b"")], ids=["zstd", "gzip"])
def test_a_cancelled_pull_does_not_read_on_through_empty_frames(tmp_path, empty):
    reader, blob = LayerReader(tmp_path), io.BytesIO(empty * 1000)
    reader.stop.set()
    with pytest.raises(RegistryError, match="cancelled"):
        reader.read(blob)
    assert blob.tell() == 0


@pytest.mark.parametrize(
    ("layer", "limits", "problem"),
    [
        ({"manifests/../x": b""}, {}, "in its path"),
        ({"x": b"", "manifests/a": (SYM, "../x")}, {}, "links to something"),
        ({"x": b"", "manifests/a": (HARD, "x")}, {}, "links to something"),
        ({"manifests/a": (SYM, "a")}, {}, "links to something"),
        ({"manifests": (SYM, "x"), "manifests/a": b""}, {}, "not a folder"),
        ({"manifests/a": (tarfile.FIFOTYPE, "")}, {}, "not a regular file"),
        ({"x" * 70_000: b""}, {}, "header of more than"),
        ({"manifests/a": b"123"}, {"file_bytes": 2}, "more than 2 bytes"),
        ({"manifests/a": b"12", "manifests/b": (SYM, "a")}, {"payload_bytes": 3}, "counting its links"),
        ({"manifests/a": b"", "manifests/b": b""}, {"payload_entries": 1}, "more than 1 entries"),
        ({"x": bytes(9000)}, {"image_bytes": 8000}, "unpack to more than"),
        (tar({"manifests/a": bytes(900)})[:800], {}, "not a whole tar"),
        (tar({"manifests/a": b""})[:512] + b"x" * 512, {}, "not a whole tar"),
        (zstd.compress(tar({"x": bytes(10**6)})), {"image_bytes": 8000}, "unpack to more than"),
        (zstd.compress(tar({"manifests/a": b"123"})), {"file_bytes": 2}, "more than 2 bytes"),
        (zstd.compress(tar({"manifests/a": b"123"}))[:-9], {}, "not a whole tar"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 99, {}, "cannot be decompressed"),
        # A frame whose header asks for a window of 2 GiB.
        (b"\x28\xb5\x2f\xfd\x00\xa8" + bytes(9), {}, "too much memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_layer_is_refused(layer, limits, problem):
    with pytest.raises(RegistryError, match=problem):
        unpack(layer, **limits)


steps = st.lists(
    st.sampled_from(["a", "b", "a", "..", ".wh.a", ".wh..wh..opq", ".wh.."]), min_size=1, max_size=2
)
paths = st.builds(
    lambda top, rest: top + "/".join(rest), st.sampled_from(["manifests/", "/manifests/", ""]), steps
)
values = st.just(b"x") | st.tuples(st.sampled_from([SYM, HARD, tarfile.DIRTYPE]), paths)


@given(st.lists(st.dictionaries(paths, values, max_size=3), max_size=3))
def test_any_layers_give_regular_files_in_the_two_folders_or_an_error(layers):
    try:
        files = unpack({"outside": b"secret"}, *layers)
    except RegistryError:
        return
    assert set(files.values()) <= {b"x"}
    assert not any(".wh." in name for name in files)
