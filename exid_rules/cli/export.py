"""`exid-rules export`"""

from pathlib import Path

import click

from exid_rules.cli import options
from exid_rules.core.errors import missing_extra
from exid_rules.core.files import check_new_file, replace_file
from exid_rules.runtime.folder import load_policy


@click.command("export")
@click.argument("policy_path", metavar="POLICY", type=options.PATH)
@click.option("--onnx", "path", metavar="FILE", type=options.PATH, required=True, help="The graph.")
@options.overwrite
@options.known_environment
def command(policy_path: Path, path: Path, overwrite: bool, env: str | None) -> None:
    """Write a policy as one ONNX graph, with its scaling, its rules and its limits.

    POLICY is a run folder, a compiled folder or a rule file. The graph takes `states`, and gives
    `action` and `valid`. Act only on the rows that are valid.
    """
    try:
        from exid_rules.runtime.onnx_export import onnx_of
    except ImportError as error:
        raise missing_extra("`export`", "onnx") from error
    check_new_file(path, overwrite)
    replace_file(path, onnx_of(load_policy(policy_path, env=env)))
    click.echo(f"Saved {path}", err=True)
