"""The benchmark behind hack/bench."""
