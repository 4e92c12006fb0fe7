"""Hands what was learned back to the expert, as changes to their rule file."""
