"""Runs a Plan against a cluster, and emits events."""
