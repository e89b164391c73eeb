"""Pure functions that each look for one cause of a blocked object."""
