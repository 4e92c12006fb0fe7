"""`check`: all that can be said of a rule file with no log."""
