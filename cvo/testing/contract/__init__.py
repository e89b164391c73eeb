"""The ClusterOperator contract: a pure function from a timeline to a verdict for each operator and rule."""
