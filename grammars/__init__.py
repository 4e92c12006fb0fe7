"""The syntax of rule files, shipped as `exid_rules.grammars`."""
