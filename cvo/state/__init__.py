"""What cvo stores in a cluster, as typed records."""
