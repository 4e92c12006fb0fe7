"""Runs a grid of experiments, and reports on it."""
