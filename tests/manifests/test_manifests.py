"""manifests/, on the local provider."""

import subprocess
from pathlib import Path

from cvo.testenv.binaries import find_programs
from tests.support.api import HOME
from tests.support.manifests import deployment

MANIFESTS = Path(__file__).parents[2] / "manifests"


def test_kubectl_applies_them_to_a_new_cluster_and_a_release_adopts_them(own_cluster):
    def kubectl(*args):
        command = [find_programs() / "kubectl", f"--kubeconfig={own_cluster.kubeconfig}", "-n", HOME, *args]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")  # Pod security warns there.

    kubectl("apply", "-f", MANIFESTS)
    kubectl("scale", "deployment/cvo", "--replicas=2")
    kubectl("apply", "-f", MANIFESTS)
    run = own_cluster.spawn(MANIFESTS).wait()
    assert set(run.names("TaskApplied")) >= {"cvo", "clusterversions.config.openshift.io"}
    assert own_cluster.get(deployment("cvo", HOME))["status"]["availableReplicas"] == 2
