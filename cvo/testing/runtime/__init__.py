"""Runs a test's cluster, rollouts and faults."""
