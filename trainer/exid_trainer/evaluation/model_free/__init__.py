"""Estimators that need no model of the world: weighting, doubly robust and fitted values."""
