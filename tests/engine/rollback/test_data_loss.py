"""What an earlier schema or size would cost."""

import pytest

from cvo.engine.rollback.data_loss import loses_claims, lost_fields
from tests.support.manifests import crd, widget

TEXT = {"type": "string"}


def fields(**named):
    return {"type": "object", "properties": named}


OLD = fields(size=TEXT, parts={"type": "array", "items": fields(name=TEXT)})
NEW = fields(
    size=TEXT,
    colour=TEXT | {"default": "red"},
    tuning=fields(level=TEXT | {"default": "low"}) | {"default": {}},
    parts={"type": "array", "items": fields(name=TEXT, weight=TEXT)},
)


@pytest.mark.parametrize(
    ("spec", "lost"),
    [
        ({"size": "s", "colour": "red", "tuning": {"level": "low"}}, []),
        ({"colour": "blue"}, [("spec", "colour")]),
        ({"tuning": {"level": "high"}}, [("spec", "tuning")]),
        ({"parts": [{"name": "a"}, {"weight": "1"}]}, [("spec", "parts", 1, "weight")]),
    ],
)
def test_a_field_is_lost_if_someone_chose_its_value(spec, lost):
    obj = widget("a.b", "ns", spec, status={"phase": "Ready"})
    assert list(lost_fields(obj, crd("a.b", NEW), crd("a.b", OLD))) == lost


@pytest.mark.parametrize(
    ("replicas", "policy", "loses"), [(1, "Delete", True), (3, "Delete", False), (1, "Retain", False)]
)
def test_a_smaller_stateful_set_may_take_claims_with_it(replicas, policy, loses):
    live = {"spec": {"replicas": 3, "volumeClaimTemplates": [{}]}}
    spec = {"replicas": replicas, "persistentVolumeClaimRetentionPolicy": {"whenScaled": policy}}
    assert loses_claims(live, {"spec": spec}) == loses
