"""Judges whether cvo stopped when it was told to: by `--until`, and by `cvo pause`. Pure."""

from tests.model.evidence import NEVER, head_of
from tests.model.judge_completed import not_in_place
from tests.model.releases import GROUP


def writes_beyond_until(evidence, step, since):
    if step.until:
        reached = {part.name for part in step.release.parts if part.level <= step.until}
        for write in evidence.manifest_writes():
            if write.name not in {*reached, evidence.ns, f"widgets.{GROUP}"}:
                yield f"--until {step.until} sent {write}, which is not in the levels up to that"


def false_stop(evidence, step, revision):
    """`apply --until` has exited 0."""
    release = step.release
    yield from not_in_place(evidence, release, [p for p in release.parts if p.level <= step.until], revision)
    if (head := head_of(evidence.at(revision)["ClusterVersion", release.name])) != (
        release.version,
        "Partial",
    ):
        yield f"the history says {head}"


def writes_in_pause(evidence, step, since):
    if not (pause := evidence.pause):
        return
    # The pause ends when `cvo resume` writes, which is some time after it was started.
    requests = (w for w in evidence.writes if w.plural == "clusterversions" and not w.subresource)
    end = min((write.sent for write in requests if write.sent > pause.resuming), default=NEVER)
    for write in evidence.manifest_writes():
        if pause.returned < write.answered and write.sent < end:
            yield f"cvo sent {write} while it was paused"
