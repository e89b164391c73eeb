"""Detects and repairs changes to the release's objects."""
