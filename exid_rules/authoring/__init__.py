"""The author's tools: what `check`, `test`, `coverage`, `diff` and `init` work out."""
