"""Every delete that a release causes passes through here."""
