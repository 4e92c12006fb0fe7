"""Estimates a policy's value from a log alone. docs/trust.md has the methods."""
