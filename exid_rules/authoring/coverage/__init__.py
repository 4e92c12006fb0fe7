"""`coverage`: what each rule decides, and where neither the rules nor the log speak."""
