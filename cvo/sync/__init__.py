"""The engine: runs a graph against a cluster, emits events, and keeps the status and the journal."""
