"""Finds faults in a payload, with no cluster."""
