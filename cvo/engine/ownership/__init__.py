"""Keeps the releases of one cluster from taking each other's objects. See docs/named-releases.md."""
