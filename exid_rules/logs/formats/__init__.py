"""One module for each kind of file. `exid_rules.logs.source` has their table."""
