"""From a snapshot of a cluster to one page of HTML."""
