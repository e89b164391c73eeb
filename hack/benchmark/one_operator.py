"""The test that the benchmark times, from the start of pytest to its end."""

import sys

from cvo.testing import Cluster, Release


def test_one_operator(cvo_cluster: Cluster) -> None:
    cvo_cluster.run("shop.invalid/operator", [sys.executable, "examples/operator/main.py"])
    cvo_cluster.install(Release.from_folder("examples/operator", "1.0.0"))
    cvo_cluster.update(Release.from_folder("examples/operator", "1.1.0"))
    cvo_cluster.check_contract()
