"""Headers that tarfile itself does not survive. The fuzzer found the first."""

import io
import tarfile

import pytest

from cvo.errors import UsageError
from cvo.explain.archive import read_archive
from cvo.payload.sources import read_tree
from cvo.registry.errors import RegistryError
from cvo.registry.read_layer import LayerReader


def behind(records, times=1):
    """An empty file, after extended headers."""
    header = tarfile.TarInfo("header")
    header.type, header.size = tarfile.XHDTYPE, len(records)
    extended = header.tobuf() + records.ljust(512, b"\0")
    return extended * times + tarfile.TarInfo("manifests/a.yaml").tobuf() + bytes(1024)


@pytest.mark.parametrize(
    "content",
    [
        behind(b"9" * 30 + b" path=a\n"),
        behind(b"20 GNU.sparse.map=x\n"),
        behind(b"14 size=-1536\n"),
        behind(b"12 comment=\n", times=1000),
    ],
    ids=["record too long", "sparse map", "negative size", "headers without end"],
)
def test_a_bad_header_is_refused_in_words_by_every_reader(tmp_path, content):
    (path := tmp_path / "archive").write_bytes(content)
    with pytest.raises(UsageError, match="whole tar archive"):
        read_tree(path)
    with pytest.raises(UsageError, match="not a whole archive"):
        read_archive(path)
    with pytest.raises(RegistryError):
        LayerReader(tmp_path).read(io.BytesIO(content))
