"""Finds problems in a payload, with no cluster."""
