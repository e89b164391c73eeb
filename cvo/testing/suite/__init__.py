"""What `cvo test` runs."""
