"""`python -m exid_rules` is the `exid-rules` command."""

from exid_rules.cli import main

main(prog_name="exid-rules")
