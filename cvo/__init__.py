"""Ordered, health-gated installs and updates of a release, on any Kubernetes cluster.

The public interface is the `cvo` command, and the names in `cvo.testing`. All else is internal.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
