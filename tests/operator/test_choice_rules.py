"""When the operator's own release may become the cluster's."""

import pytest

from cvo.operator.choice_rules import reconcile_inputs, why_not_own

UNNAMED = "payload.invalid/release@sha256:1"


@pytest.mark.parametrize(
    ("history", "version", "image", "force", "may"),
    [
        ([], "1.0.0", "a", False, True),
        (["1.0.0"], "1.0.1", "a", False, True),
        (["1.0.0"], "1.0.0", UNNAMED, False, True),
        (["1.0.1"], "1.0.0", "a", False, False),
        (["1.0.1"], "1.0.0", "a", True, True),
        (["1.0.1", "1.0.0"], "1.0.0", "image:1.0.0", True, False),
        (["1.0.1", "1.0.0"], "1.0.0", UNNAMED, True, False),
        (["1.0.0", "1.0.1", "1.0.0"], "1.0.1", "image:1.0.1", False, False),
        (["1.0.0", "1.0.1", "1.0.0"], "1.0.1", UNNAMED, False, False),
    ],
)
def test_only_a_release_that_the_cluster_has_not_left_behind(history, version, image, force, may):
    entries = [{"version": one, "image": f"image:{one}"} for one in history]
    assert (why_not_own(entries, version, image, force=force) is None) == may


def version(generation=1, history=(), **messages):
    conditions = [{"type": name, "status": "True", "message": text} for name, text in messages.items()]
    status = {"history": list(history), "conditions": conditions}
    return {"metadata": {"uid": "a", "generation": generation}, "status": status}


@pytest.mark.parametrize(
    ("changed", "wakes"),
    [
        (version(Progressing="2 of 9 done"), False),
        (version(Progressing="1 of 9 done", Failing="It is degraded"), False),
        (version(2, Progressing="1 of 9 done"), True),
        (version(history=[{"state": "Partial"}], Progressing="1 of 9 done"), True),
        (version(Progressing="1 of 9 done", Upgradeable="Drain first"), True),
        (version(), True),
    ],
)
def test_every_change_but_a_rollout_s_progress_wakes_the_controller(changed, wakes):
    assert (reconcile_inputs(changed) != reconcile_inputs(version(Progressing="1 of 9 done"))) == wakes
