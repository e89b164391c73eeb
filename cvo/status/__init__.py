"""From facts and a clock to the conditions, history and preconditions of a ClusterVersion. Pure."""
