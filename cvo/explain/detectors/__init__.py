"""Pure functions from one obstacle, in its snapshot, to what may be behind it."""
