"""`diff`: where two rule files, or two runs, decide differently."""
