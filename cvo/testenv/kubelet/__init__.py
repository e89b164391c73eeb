"""A simulated kubelet, for a control plane with no nodes."""
