"""From a snapshot of a cluster to why its update is stuck."""
