"""All that serving needs, in NumPy: `RuleSet`, `Memory`, `Policy` and the run folder."""
