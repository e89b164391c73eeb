"""The payloads that a cluster keeps, so that a rollback or an uninstall needs no files."""
