"""Release images in an OCI registry."""
