"""A model of what follows a decision, learned from the log. docs/model.md describes it."""
