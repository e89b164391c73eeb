"""One object at a time: normalize it, apply it, or try that as a dry run."""
