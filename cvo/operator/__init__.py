"""The resident operator: it leads, installs or updates, and then keeps the release in place."""
