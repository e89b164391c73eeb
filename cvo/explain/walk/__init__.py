"""Follows typed links from a blocked object to a cause that a person can act on. Pure."""
