"""What a manifest cannot do without."""

CA_INJECTORS = {
    "config.openshift.io/inject-trusted-cabundle": "network",
    "service.beta.openshift.io/inject-cabundle": "service-ca",
    "service.alpha.openshift.io/inject-cabundle": "service-ca",
}
"""Each label or annotation that asks for a CA bundle, and the ClusterOperator that fills it in."""
