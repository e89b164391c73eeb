"""From a release on disk to an immutable Payload."""
