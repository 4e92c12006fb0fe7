"""The learners for numeric actions. An actor's outputs of -1 and 1 are the ends of the range."""
