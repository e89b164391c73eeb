"""One object at a time: prepare it, apply it, delete it, judge its health."""
