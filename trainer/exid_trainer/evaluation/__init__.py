"""What a policy would gain: one `Objective`, the estimators, and one `compare`."""
