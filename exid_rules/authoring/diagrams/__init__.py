"""Pictures of a rule file: its decision tree, and its regions over two features."""
