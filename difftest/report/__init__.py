"""Reporters: they consume a campaign's events and results."""
