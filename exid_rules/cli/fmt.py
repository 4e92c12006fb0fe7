"""`exid-rules fmt`"""

import sys
from pathlib import Path

import click

from exid_rules.cli import options, output
from exid_rules.core.files import decoded, read_bytes, replace_file
from exid_rules.core.limits import MOST_BYTES
from exid_rules.syntax.formatter import formatted
from exid_rules.syntax.text import Source


@click.command("fmt")
@click.argument("paths", metavar="RULES...", type=options.PATH, nargs=-1, required=True)
@click.option("--check", is_flag=True, help="Change nothing, and fail if a file would change.")
@options.as_json
def command(paths: tuple[Path, ...], check: bool, as_json: bool) -> None:
    """Lay rule files out, in place. Comments, line breaks and meaning are kept."""
    changed = {}
    for path in paths:
        old, encoding = decoded(path, read_bytes(path, MOST_BYTES))
        new = formatted(Source(old, str(path))).replace("\n", "\r\n" if "\r\n" in old else "\n")
        if new != old:
            # In its own encoding, which may be a guess: other letters then keep their bytes.
            changed[path] = new.encode(encoding)
    for path, data in changed.items():
        if not check:
            replace_file(path, data)
        if not as_json:
            click.echo(f"{path}: {'would be ' if check else ''}reformatted")
    if as_json:
        output.print_json({"changed": list(map(str, changed))})
    sys.exit(int(check and bool(changed)))
