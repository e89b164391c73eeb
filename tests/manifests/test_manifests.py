"""manifests/, on the local provider."""

import re
import subprocess
from pathlib import Path

import yaml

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


def test_the_documented_copy_for_a_named_release_is_scraped_as_the_job_of_the_rules():
    (script,) = re.findall(r"sed -E '(.*)'", (MANIFESTS.parent / "docs/deploying.md").read_text())

    def renamed(pattern):
        return yaml.safe_load(subprocess.check_output(["sed", "-E", script, *MANIFESTS.glob(pattern)]))

    service, monitor = renamed("*_service.yaml"), renamed("monitoring/*_servicemonitor.yaml")
    pod = renamed("*_deployment.yaml")["spec"]["template"]
    assert pod["spec"]["containers"][0]["args"][:2] == ["start", "--name=shop"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"] == {"app.kubernetes.io/name": "cvo-shop"}
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]

    (endpoint,) = monitor["spec"]["endpoints"]
    assert endpoint["tlsConfig"]["serverName"] == f"{service['metadata']['name']}.{HOME}.svc"
    assert endpoint["tlsConfig"]["ca"]["secret"]["name"] == pod["spec"]["volumes"][0]["secret"]["secretName"]
    assert endpoint["authorization"]["credentials"]["name"] == "cvo-scraper"
    (job,) = [each["replacement"] for each in endpoint["relabelings"] if each["targetLabel"] == "job"]
    rules = next(MANIFESTS.glob("monitoring/*_alerts.yaml")).read_text()
    assert set(re.findall(r'job="(.*?)"', rules)) == {job}
