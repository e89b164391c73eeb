"""What holds for any input to the parsers."""

import io
import json
import tarfile
from contextlib import suppress

import yaml
from hypothesis import given
from hypothesis import strategies as st

from cvo.errors import UsageError
from cvo.payload.errors import LineError
from cvo.payload.sources import read_tree
from cvo.payload.templates import Values, render
from cvo.payload.yaml_documents import Document, decode

VALUES = Values("image", "profile", {"a": "image-a"})
TEXT = st.text(st.characters(codec="utf-8"), max_size=12)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def soup(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=14).map("".join)


@given(
    soup(
        "{{",
        "}}",
        "{{- ",
        " -}}",
        '"',
        "`",
        "\\",
        "/*",
        "*/",
        ".ReleaseImage",
        'index .Images "a"',
        " ",
        "\n",
        "x",
    )
)
def test_a_template_gives_text_or_errors_on_its_own_lines(text):
    rendered = render(text, VALUES)
    assert all(1 <= error.line <= text.count("\n") + 1 for error in rendered.errors)
    assert "{{" in text or (rendered.text, rendered.errors) == (text, [])


@given(TEXT, TEXT)
def test_a_quoted_literal_comes_out_as_it_went_in(literal, after):
    after = after.replace("{", "")
    assert render(f"{{{{ {json.dumps(literal)} }}}}{after}", VALUES).text == literal + after


@given(st.lists(st.dictionaries(TEXT, DATA, max_size=3), max_size=3), st.booleans())
def test_what_is_written_with_its_strings_quoted_reads_back(documents, flow):
    class Quoting(yaml.SafeDumper):
        def represent_str(self, text):
            return self.represent_scalar("tag:yaml.org,2002:str", text, style='"')

    Quoting.add_representer(str, Quoting.represent_str)
    as_yaml = yaml.dump_all(documents, Dumper=Quoting, default_flow_style=flow).replace("--- ", "---\n")
    for text in (as_yaml, "\n".join(map(json.dumps, documents)) + "\n"):
        assert [document.value for document in decode(text)] == documents


@given(
    soup(
        "a",
        ": ",
        "- ",
        "\n",
        "  ",
        "[",
        "]",
        "{",
        "}",
        ",",
        "&x ",
        "*x",
        "<<",
        "---",
        "!!int ",
        "|",
        '"',
        "=",
        "1e3",
        "0o7",
        "~",
        "? ",
    )
)
def test_any_text_gives_json_values_or_errors_on_its_own_lines(text):
    for result in decode(text := text + "\n"):
        if isinstance(result, Document):
            assert json.loads(json.dumps(result.value)) == result.value
        else:
            assert isinstance(result, LineError)
            assert 1 <= result.line <= text.count("\n") + 1


FILES = {"a.yaml": b"one" * 300, "sub/b.yaml": b"two"}


def archive_of(mode):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, content in FILES.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@given(st.sampled_from(["w", "w:gz", "w:xz"]), st.floats(0, 1))
def test_an_archive_that_is_cut_short_is_refused_or_still_whole(tmp_path_factory, mode, share):
    whole, path = archive_of(mode), tmp_path_factory.getbasetemp() / "cut.tar"
    path.write_bytes(whole[: int(min(len(whole), 3500) * share)])
    with suppress(UsageError):
        assert {name: read() for name, read in read_tree(path).items()} == FILES
