"""The readers of the event stream. None of them calls back into the engine."""
