"""`exid-rules open`"""

import threading
import webbrowser
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, setting_flags
from exid_rules.core.errors import missing_extra


@click.command("open")
@click.argument("folder", metavar="[FOLDER]", type=options.PATH, default=".")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=0,
    metavar="N",
    help="[default: the last, or a free one]",
)
@click.option("--example", is_flag=True, help="If it has no log or rules, add a simulated example.")
@setting_flags.settings("steps", "teacher_steps")
def command(folder: Path, no_browser: bool, port: int, example: bool, **rest: Any) -> None:
    """Open the workbench in a browser: from a spreadsheet to a decision.

    It keeps everything in FOLDER, and only this computer can reach it. Ctrl+C stops it.
    """
    settings = setting_flags.take_settings(rest)
    if find_spec("nicegui") is None:
        raise missing_extra("the workbench", "workbench")
    from exid_trainer.workbench.example import write_example
    from exid_trainer.workbench.log_files import choose_first_files
    from exid_trainer.workbench.migration import migrate
    from exid_trainer.workbench.workspace import Workspace

    def announce(address: str) -> None:
        click.echo(address)
        click.echo(f"The workbench is open on {folder}. Ctrl+C stops it.", err=True)
        if not no_browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    workspace = Workspace.at(folder)
    migrate(workspace)
    choose_first_files(workspace)
    if example and not (workspace.logs() or workspace.rule_files()):
        write_example(workspace)
    # On import, NiceGUI looks for its own files in the working folder.
    with chdir(workspace.root):
        from exid_trainer.workbench.server import serve

        serve(workspace, port, settings, announce)
