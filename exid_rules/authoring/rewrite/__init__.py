"""Rewrites the advice of a rule file, and keeps the rest of what its author wrote."""
