"""Releases made of components: files, folders, charts and kustomizations, ordered without numbering."""
