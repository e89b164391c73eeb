"""Signatures of release images: making them, finding them and checking them."""
