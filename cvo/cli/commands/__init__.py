"""The commands, which `app` imports when they are used."""
