"""The sizes past which a rule file is refused. docs/language.md states them."""

MOST_BYTES = 4_000_000
MOST_NESTING = 100
MOST_ENTRIES = 100_000
# Each syntax error costs a new reading of its statement, and a file with this many is not rules.
MOST_SYNTAX_ERRORS = 100
# Further from 0 than this many steps, float32 cannot tell neighbouring steps apart.
MOST_STEPS = 1_000_000
# The last whole number up to which float32 holds every one.
LARGEST_WHOLE = 2**24
MOST_LISTED = 200
