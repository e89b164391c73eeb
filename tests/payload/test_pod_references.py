from cvo.payload.pod_references import mounted
from tests.support.manifests import deployment


def test_a_pod_needs_only_the_volumes_that_a_container_mounts():
    volumes = [
        {"name": "used", "secret": {"secretName": "a"}},
        {"name": "spare", "configMap": {"name": "b", "optional": True}},
        {"name": "unused", "configMap": {"name": "c"}},
    ]
    web = deployment("web", pod={"volumes": volumes}, volumeMounts=[{"name": "used"}, {"name": "spare"}])
    assert [(needed.name, optional) for needed, optional in mounted(web)] == [("a", False), ("b", True)]
