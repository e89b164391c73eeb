"""Going back to a release that the cluster stores."""
