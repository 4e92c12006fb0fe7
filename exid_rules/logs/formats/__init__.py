"""From bytes to cells: one module for each kind of file. `source` has their table."""
