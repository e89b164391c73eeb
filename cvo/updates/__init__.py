"""The update graph, and the risks of its conditional updates."""
