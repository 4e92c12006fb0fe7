"""`exid-rules lsp`"""

import sys

import click

from exid_rules.cli import options


@click.command("lsp")
@options.known_environment
@click.option("--stdio", is_flag=True, hidden=True)
def command(env: str | None, stdio: bool) -> None:
    """Serve an editor over standard input and output."""
    from exid_rules.authoring.lsp.server import make_server

    # The server closes the stream that it is given, and ours is flushed on the way out.
    with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
        make_server(env).start_io(stdout=stream)
