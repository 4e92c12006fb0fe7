"""What can be proved about a rule file. Importing this package loads z3."""
