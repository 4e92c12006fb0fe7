"""`init`: guesses what a log holds, and writes it as lines that a person can check."""
