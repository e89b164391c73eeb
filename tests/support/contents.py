"""What a cluster holds, in a form that two moments can be compared in."""

_VOLATILE = ("resourceVersion", "generation", "managedFields")


def contents(cluster, *kinds):
    """By kind and name, each object of those kinds, in the namespaces that `kinds` name."""

    def lasting(obj):
        metadata = {key: value for key, value in obj["metadata"].items() if key not in _VOLATILE}
        metadata["annotations"] = {
            key: text
            for key, text in metadata.get("annotations", {}).items()
            if key != "deployment.kubernetes.io/revision"
        }
        return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}

    return {
        (kind["kind"], obj["metadata"]["name"]): lasting(obj)
        for kind in kinds
        for obj in cluster.list(kind)
        if obj["metadata"]["name"] != "kube-root-ca.crt"
    }
