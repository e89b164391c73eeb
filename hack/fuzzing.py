"""The fuzz targets behind hack/fuzz. A parser may refuse its input, in its own way; all else is a finding."""

import base64
import gzip
import io
import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cvo", "tarfile"]):
    sys.modules.pop("tarfile", None)  # Only what is imported here gives coverage.
    import tarfile

    from cvo.cli.render.timeline import timeline_lines
    from cvo.errors import UsageError
    from cvo.payload import templates
    from cvo.payload.exclusion_rules import Selection
    from cvo.payload.release import load_release
    from cvo.payload.selected_payload import select
    from cvo.payload.sources import read_tree
    from cvo.registry.errors import RegistryError
    from cvo.registry.read_layer import LayerReader
    from cvo.state import journal_format
    from cvo.times import now
    from cvo.updates import graph, risks

from tests.support import graphs

ROOT = Path(__file__).parents[1]
SCRATCH = Path(tempfile.mkdtemp(prefix="cvo-fuzz-"))


def template(data: bytes) -> None:
    templates.render(data.decode(errors="replace"), templates.Values("image", "profile", {"a": "b"}))


def manifests(data: bytes) -> None:
    (folder := SCRATCH / "payload").mkdir(exist_ok=True)
    (folder / "0000_10_a_x.yaml").write_bytes(data)
    with suppress(UsageError):
        select(load_release(folder), Selection())


def archive(data: bytes) -> None:
    (SCRATCH / "archive").write_bytes(_with_checksums(data))
    with suppress(UsageError):
        for read in read_tree(SCRATCH / "archive").values():
            with suppress(OSError):
                read()


def layer(data: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=SCRATCH) as store, suppress(RegistryError):
        LayerReader(Path(store)).read(io.BytesIO(_with_checksums(data)))


def _with_checksums(data: bytes) -> bytes:
    """Or nearly every change to a tar header would be refused for its checksum alone."""
    blocks = [data[start : start + 512] for start in range(0, len(data), 512)]
    return b"".join(
        block[:148] + b"%06o\0 " % (sum(block[:148] + block[156:]) + 256) + block[156:]
        if block[257:262] == b"ustar"
        else block
        for block in blocks
    )


def update_graph(data: bytes) -> None:
    with suppress(graph.UpdatesError):
        risks.status_fields(graph.read_offers(data, "1.0.0", "stable"), {"up": True}, (), {}, now())


def journal_part(data: bytes) -> None:
    try:
        stored = json.loads(data)
    except (ValueError, RecursionError):
        return
    for part in journal_format.PARTS:
        with suppress(journal_format.UnreadableError):
            parsed = journal_format.parse(part, stored)
            list(timeline_lines(parsed.records) if part == journal_format.TIMELINE else ())


def _archives() -> list[bytes]:
    found = []
    for layout in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT):
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=layout) as tar:
            tar.add(next(ROOT.glob("examples/release-1.0.0/*banner*")), f"manifests/{'é' * 60}.yaml")
            for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE):
                link = tarfile.TarInfo(f"manifests/{kind.decode()}.yaml")
                link.type, link.linkname = kind, "other.yaml"
                tar.addfile(link)
        found += [packed.getvalue()[:5120], gzip.compress(packed.getvalue())]
    return found


def _journal_parts() -> list[bytes]:
    _, *stored = json.loads((ROOT / "tests/stored/journal-1.json").read_text())
    plan, inventory, timeline = (
        json.loads(gzip.decompress(base64.b64decode(part["binaryData"]["json.gz"]))) for part in stored
    )
    plan |= {"tasks": plan["tasks"][:1], "nodes": [{"stage": 0, "tasks": [1]}]}
    kinds = {entry["type"]: entry for entry in timeline["entries"]}
    small = (plan, {"objects": inventory["objects"][:1]}, *({"entries": [entry]} for entry in kinds.values()))
    return [json.dumps(part).encode() for part in small]


_RISKY = [("1.0.0", "1.0.2", graphs.risk("A", graphs.promql("up"), graphs.ALWAYS))]
TARGETS = {
    "template": (template, lambda: [b'{{- .ReleaseImage }} {{ index .Images "a" -}} {{/* c */}} {{ `x` }}']),
    "manifests": (
        manifests,
        lambda: [path.read_bytes() for path in ROOT.glob("examples/release-1.1.0/*.yaml")],
    ),
    "archive": (archive, _archives),
    "layer": (layer, _archives),
    "graph": (
        update_graph,
        lambda: [graphs.graph({f"1.0.{n}": "i" * (n + 1) for n in range(3)}, [("1.0.0", "1.0.1")], _RISKY)],
    ),
    "journal": (journal_part, _journal_parts),
}

if sys.argv[1:2] and sys.argv[1] in TARGETS:
    target, seeds = TARGETS[sys.argv[1]]
    (corpus := SCRATCH / "corpus").mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup(
        [sys.argv[0], str(corpus), f"-artifact_prefix={SCRATCH}/", "-timeout=10", *sys.argv[2:]], target
    )
    atheris.Fuzz()
sys.exit(f"usage: hack/fuzz {'|'.join(TARGETS)} [-max_total_time=SECONDS]")
