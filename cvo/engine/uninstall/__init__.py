"""`cvo uninstall`: survey the cluster, decide what goes and in what order, and remove it."""
