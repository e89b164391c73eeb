"""A frozen release of components: rendered once, so that it needs neither helm nor kustomize."""
