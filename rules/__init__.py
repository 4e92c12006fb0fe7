"""Example rule files, shipped as `exid_rules.examples`."""
