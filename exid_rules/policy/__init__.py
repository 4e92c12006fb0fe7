"""The one description of a policy, its NumPy runtime, and its folder on disk."""
