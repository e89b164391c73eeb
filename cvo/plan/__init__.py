"""The Plan of a rollout: its tasks, their order and their dependencies. Pure."""
