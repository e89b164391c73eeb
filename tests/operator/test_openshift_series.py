"""The labels of upstream's metrics."""

from types import SimpleNamespace

import pytest

from cvo.operator.metrics.openshift_series import samples


@pytest.mark.parametrize(
    ("upstream", "label"),
    [
        ("https://bob:hunter2@u.invalid/graph?token=abc", "https://u.invalid/graph"),
        ("https://token@u.invalid/graph?mail=a@b&token=abc", "https://u.invalid/graph"),
        ("https://bob:hun/te?r2@u.invalid/graph", "https://u.invalid/graph"),
        ("https://u.invalid:8443/shop@1/graph", "https://u.invalid:8443/shop@1/graph"),
    ],
)
def test_the_upstream_label_holds_no_secret(upstream, label):
    metadata = {"name": "version", "creationTimestamp": "2030-01-01T00:00:00Z"}
    own = SimpleNamespace(version="1.0.0", image="a", date=0)
    found = samples({"metadata": metadata, "spec": {"upstream": upstream}}, [], own)
    assert [sample.labels["upstream"] for sample in found if "upstream" in sample.labels] == [label]
