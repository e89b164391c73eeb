"""Fetches kind and the programs of a node into the folder given."""

import sys
from pathlib import Path

from cvo.testenv.binaries import PACKAGES
from cvo.testenv.conda import Package, fetch

_, server, client = PACKAGES
fetch(
    [
        client,
        server._replace(programs=(*server.programs, "kube-scheduler")),
        Package(
            "kubernetes-node-1.34.3-h6950dcc_0.conda",
            41_702_021,
            "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
            ("kubeadm", "kubelet", "kube-proxy"),
        ),
        Package(
            "kubernetes-kind-0.31.0-ha770c72_0.conda",
            3_794_130,
            "141b8dc353e84caa5e2d5bcf7ab82f72b984c0f2cd71cb7ba153376843b9a914",
            ("kind",),
        ),
        Package(
            "coredns-1.8.4-ha8f183a_0.tar.bz2",
            13_820_267,
            "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
            ("coredns",),
        ),
    ],
    Path(sys.argv[1]),
)
