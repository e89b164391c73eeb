"""The parts of hack/with-kind."""
