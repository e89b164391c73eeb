"""What has become of one object."""

import pytest

from cvo.errors import UsageError
from cvo.explain.single_object import ObjectQuery
from cvo.payload.exclusion_rules import Unmanaged
from tests.support.diagnoses import findings_of, text_of
from tests.support.manifests import DELETE, config_map, deployment, operator


def test_each_fate_is_told_apart(cluster, ns):
    def maps(*names, **annotations):
        return [config_map(name, ns, annotations=annotations) for name in names]

    cluster.report("gate", "1.0.0")
    cluster.roll("1.0.0", {"10_a": [*maps("done", "dropped", "doomed", "lost"), operator("gate", "1.0.0")]})
    files = {
        "10_a": [*maps("done", "lost", "mine"), *maps("doomed", **DELETE), deployment("web", ns)],
        "15_b": [
            *maps("preview", **{"release.openshift.io/feature-set": "TechPreviewNoUpgrade"}),
            *maps("optional", **{"capability.openshift.io/name": "ClusterAPI"}),
        ],
        "20_gate": operator("gate", "1.0.1"),
        "30_c": maps("late"),
    }
    run = cluster.start("1.0.1", files, unmanaged=(Unmanaged("configmap", ns, "mine"),))
    run.blocked("gate")
    run.stop()
    cluster.delete(config_map("lost", ns))
    fates = {
        "cm/done": ("Applied", "It was unchanged at"),
        "deployments.apps/web": ("Applied", "It is in the cluster"),
        "configmap/late": ("NotReachedYet", 'queued behind clusteroperator "gate" (7 of 8), at run level 20'),
        "configmap/preview": ("Excluded", "it is for the feature set TechPreviewNoUpgrade, not Default"),
        "configmap/optional": ("Excluded", "disabled capabilities: ClusterAPI"),
        "configmap/mine": ("Unmanaged", "by --unmanaged"),
        "configmap/doomed": ("Deleted", "1.0.1 marks it for deletion"),
        "configmap/lost": ("Deleted", "someone has deleted it since"),
        "configmap/dropped": ("NotInRelease", "was last in 1.0.0"),
        "secret/web": ("NotInRelease", f"Manifests of that name: deployment/{ns}/web"),
        "co/gate": ("SilentOperator", "operator is 1.0.0, not 1.0.1"),
    }
    for name, (code, words) in fates.items():
        first = findings_of(cluster, name, ns)[0]
        assert (first.code, words in text_of(first)) == (code, True), first
    assert findings_of(cluster, "cm/done", "elsewhere")[0].code == "NotInRelease"
    assert cluster.cvo("explain", f"ConfigMap/{ns}/done").returncode == 0


@pytest.mark.parametrize("text", ["", "web", "deployment/", "a/b/c/d", "cm/..", "cm/other/web"])
def test_a_name_that_is_none_is_refused(text):
    with pytest.raises(UsageError, match="KIND/NAME"):
        ObjectQuery.parse(text, "shop")
