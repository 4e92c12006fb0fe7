"""`exid-rules export`"""

from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output
from exid_rules.core.errors import counted, missing_extra
from exid_rules.core.files import check_new_file, replace_file
from exid_rules.runtime.destination import READABLE
from exid_rules.runtime.folder import load_policy
from exid_rules.runtime.policy import Policy

_FORMS = {
    "card": "One printable HTML page: the rules as sentences, and the limits.",
    "table": "A look-up table over the states that matter, as .xlsx or .csv.",
    "sql": "One CASE expression, for a policy that is rules.",
    "onnx": "One graph, with the scaling, the rules and the limits.",
}


def _file(form: str) -> Any:
    return click.option(f"--{form}", metavar="FILE", type=options.PATH, help=_FORMS[form])


@click.command("export")
@click.argument("policy_path", metavar="POLICY", type=options.PATH)
@_file("card")
@_file("table")
@_file("sql")
@_file("onnx")
@options.overwrite
@options.known_environment
@options.as_json
def command(
    policy_path: Path, overwrite: bool, env: str | None, as_json: bool, **given: Path | None
) -> None:
    """Write a policy for people, a database or another runtime to follow.

    POLICY is a run folder, a compiled folder or a rule file. An ONNX graph takes `states`, and
    gives `action` and `valid`. Act only on the rows that are valid.
    """
    if not (paths := {form: path for form, path in given.items() if path}):
        raise click.UsageError("say what to write: --card, --table, --sql or --onnx")
    if len({policy_path.resolve(), *(path.resolve() for path in paths.values())}) <= len(paths):
        raise click.UsageError("each FILE needs a name of its own")
    for path in paths.values():
        check_new_file(path, overwrite)
    policy, files = load_policy(policy_path, env=env), dict[str, bytes]()
    said: dict[str, Any] = {form: str(path) for form, path in paths.items()}
    notes = []
    if "onnx" in paths:
        files["onnx"] = _graph(policy)
    if "sql" in paths:
        from exid_rules.exports.sql import sql_case

        files["sql"] = sql_case(policy).encode()
    if "card" in paths:
        from exid_rules.exports.card import card_page

        name = policy_path.resolve().name if policy_path.is_dir() else None
        files["card"] = card_page(policy, name).encode()
        if not policy.is_rules:
            output.print_warnings([f"the card shows {READABLE}, which is not the run's own policy"])
    if "table" in paths:
        from exid_rules.exports.lookup import lookup_table

        table = lookup_table(policy)
        files["table"] = table.contents(paths["table"])
        said |= {"rows": len(table.rows) - 1, "differs": table.differs, "gives_up": table.gives_up}
        notes.append(f"The table has {counted(said['rows'], 'row')}. {table.sentence}")
    for form, data in files.items():
        replace_file(paths[form], data)
        click.echo(f"Saved {paths[form]}", err=True)
    if as_json:
        output.print_json(said)
    elif notes:
        click.echo("\n".join(notes))


def _graph(policy: Policy) -> bytes:
    try:
        from exid_rules.runtime.onnx_export import onnx_of
    except ImportError as error:
        raise missing_extra("`export --onnx`", "onnx") from error
    return onnx_of(policy)
