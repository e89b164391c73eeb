"""When the operator's own release may become the cluster's."""

import pytest

from cvo.operator.target_rules import why_not_own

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
