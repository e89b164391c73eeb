from tests.support.manifests import config_map, crd


def test_a_crd_of_cvo_s_own_that_is_not_established_is_awaited_with_its_reason(own_cluster):
    cluster, rival = own_cluster, crd("config.openshift.io", kind="ClusterVersion", scope="Cluster")
    rival["metadata"]["name"], rival["spec"]["names"]["plural"] = "rivals.config.openshift.io", "rivals"
    cluster.apply(rival)

    before = cluster.requests("GET", "customresourcedefinitions")
    run = cluster.start("1.0.0", {"10_app": config_map("c")})
    warning = run.await_event("Warned", text="clusterversions.config.openshift.io")["message"]
    assert "is already in use" in warning
    assert 0 < cluster.requests("GET", "customresourcedefinitions") - before < 10
    cluster.delete(rival)
    run.wait()
