"""Whether a Job runs, from the live Job and the journal."""

import pytest

from cvo.engine.job_rules import JobStep, next_step, stamp, withheld_ttl
from cvo.state.inventory import InventoryEntry
from tests.support.manifests import job


def live(condition=None, **annotations):
    conditions = [{"type": condition, "status": "True"}] if condition else []
    return job("migrate", annotations=annotations) | {"status": {"conditions": conditions}}


def entry(release_id, succeeded=False, may_expire=False):
    return InventoryEntry(
        "batch/v1",
        "shop:latest",
        "u",
        "1",
        "",
        True,
        False,
        succeeded,
        release_id=release_id,
        may_expire=may_expire,
    )


WITHHELD = {"cvo/ttl-seconds-after-finished": "0"}


@pytest.mark.parametrize(
    ("found", "noted", "recreate", "completed", "step"),
    [
        (None, None, False, False, JobStep.CREATE),
        (None, None, False, True, JobStep.DONE),
        (None, entry("old", succeeded=True), False, False, JobStep.CREATE),
        (None, entry("new", succeeded=True), True, False, JobStep.DONE),
        (None, entry("new"), False, False, JobStep.RUN_AGAIN),
        (None, entry("new", may_expire=True), False, False, JobStep.EXPIRED),
        (live("Complete"), entry("new", succeeded=True), True, False, JobStep.DONE),
        (live("Failed"), entry("new", succeeded=True), True, True, JobStep.APPLY),
        (live("Complete"), entry("old", succeeded=True), False, False, JobStep.INHERIT),
        (live("Complete"), entry("old", succeeded=True), True, False, JobStep.REPLACE),
        (live(), entry("old"), True, False, JobStep.REPLACE),
        (live("Complete"), None, True, True, JobStep.APPLY),
        (live("Complete", **{"cvo/release": "new"}), None, True, False, JobStep.APPLY),
        (live("Complete", **WITHHELD), entry("new"), False, False, JobStep.APPLY),
        (live("Complete", **WITHHELD), entry("old"), False, False, JobStep.REPLACE),
        (live(**WITHHELD), entry("old"), False, False, JobStep.INHERIT),
    ],
)
def test_the_next_step(found, noted, recreate, completed, step):
    assert next_step(found, noted, "new", recreate=recreate, completed=completed) is step


@pytest.mark.parametrize(("ttl", "withheld"), [(0, 0), (30, 30), (None, None), (-1, None), ("30", None)])
def test_only_a_valid_time_to_live_is_withheld(ttl, withheld):
    body = job("migrate", spec={"ttlSecondsAfterFinished": ttl})
    stamp(body, "new", recreate=False, withhold_ttl=True)
    assert withheld_ttl(body) == withheld
    assert ("ttlSecondsAfterFinished" in body["spec"]) == (withheld is None)
