"""The search for a short list of rules, by what they earn in the model."""
