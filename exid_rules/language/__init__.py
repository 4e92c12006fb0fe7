"""From the text of a rule file to a checked `Program`, or to diagnostics."""
