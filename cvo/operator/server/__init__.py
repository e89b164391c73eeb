"""The HTTP server for metrics and health probes."""
