"""Throw-away clusters: a real control plane on loopback, with a simulated node and operators."""
