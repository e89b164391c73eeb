"""Judges whether an object is healthy. Pure."""
