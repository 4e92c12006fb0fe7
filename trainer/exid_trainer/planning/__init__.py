"""Searches for a better policy inside a `World`."""
