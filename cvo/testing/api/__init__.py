"""The objects that a test calls."""
