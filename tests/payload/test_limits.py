"""A payload that is too much is refused, in words, by a process that may take only a gigabyte."""

import gzip
import resource
import tarfile

import pytest

from tests.support.runs import cvo

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c{}}}\n"
BOMB = "a0: &a0 " + "x" * 4000 + "\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))
WITHIN_ONE_DOCUMENT = "a: &a " + "x" * 80_000 + "\nb: [" + "*a," * 100 + "]\n"


def sparse_archive(folder):
    member = tarfile.TarInfo("a.yaml")
    member.size = 2**33 - 1
    (folder / "a.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(2**20)))
    return folder / "a.tar.gz"


def endless_header(folder):
    header = tarfile.TarInfo("header")
    header.type, header.size = tarfile.XHDTYPE, 2**31
    (folder / "a.tar.gz").write_bytes(gzip.compress(header.tobuf()) + gzip.compress(bytes(2**24)) * 128)
    return folder / "a.tar.gz"


def with_file(text):
    def write(folder):
        (folder / "a.yaml").write_text(text())
        return folder

    return write


CASES = {
    "larger than 32 MiB": with_file(lambda: "#" * (32 * 2**20 + 1)),
    "more than 50,000 documents": with_file(lambda: "---\n" * 4_000_000),
    "more than 1,000,000 values": with_file(lambda: HEAD.format(0) + "a: [" + "1," * 8_000_000 + "]"),
    "nested more than 200 deep": with_file(lambda: HEAD.format(0) + "a:\n" + "- " * 1_000_000),
    "aliases expand to more than 8 MiB": with_file(lambda: HEAD.format(0) + BOMB),
    "decodes to more than 256 MiB": with_file(
        lambda: "---\n".join(HEAD.format(n) + WITHIN_ONE_DOCUMENT for n in range(300))
    ),
    "holds more than 512 MiB": sparse_archive,
    "nor a whole tar archive": endless_header,
}


@pytest.mark.parametrize("words", CASES)
def test_it_is_refused_under_a_memory_cap(tmp_path, words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    result = cvo("plan", "--payload", CASES[words](tmp_path), preexec_fn=cap)
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr[-500:]
