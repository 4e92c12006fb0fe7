"""Tables for people, with one row for each decision of a log: what it was, or what to do."""
