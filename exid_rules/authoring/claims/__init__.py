"""`test`: a file's `expect` and `prove` lines."""
