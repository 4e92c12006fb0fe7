"""A policy in the forms that people and databases follow: a card, a look-up table and SQL."""
