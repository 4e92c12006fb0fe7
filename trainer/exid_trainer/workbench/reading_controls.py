"""The Data screen's controls for reading a log, and how a command's messages name them."""

import re

from exid_rules.semantics.reading_lines import DATES
from exid_trainer.workbench.column_roles import ROLES
from exid_trainer.workbench.workspace import BAD_ROWS

_AUTOMATIC = {"": "work it out"}
# By their names in a `Reading`.
CHOICES = {
    "decimal": ("Decimal mark", _AUTOMATIC | {".": "point", ",": "comma"}),
    "dates": ("Dates", _AUTOMATIC | {order: order.replace("-", " ") for order in DATES}),
    "last_row": ("At a case's last row", {"cut-off": "the record stops", "terminal": "it is over"}),
}
TYPED = {"sheet": "Sheet", "timezone": "Time zone", "encoding": "Encoding"}
SWITCHES = {
    "drop_missing": "Leave out rows with a missing value",
    "skip_bad_rows": f"Leave out unreadable rows, and list them in {BAD_ROWS}",
}
_LABELS = {
    **TYPED,
    **SWITCHES,
    **{key: label for key, (label, _) in CHOICES.items()},
    "bad_rows": "Leave out unreadable rows",
    "action": "The decision",
    "reward": ROLES["gain"],
    **{key: ROLES[key] for key in ("cost", "episode", "step")},
}


def without_flags(message: str) -> str:
    """Whoever reads this has no command line to give a flag on."""

    def control(flag: re.Match[str]) -> str:
        if (key := flag[1].replace("-", "_")) not in _LABELS:
            return flag[0]
        value = CHOICES[key][1].get(flag[2]) if key in CHOICES else key in TYPED and flag[2]
        return f"“{_LABELS[key]}{f': {value}' if value else ''}”"

    worded = re.sub(r"`--([a-z-]+) ?([^`]*)`", control, message)
    if worded == message:
        return message
    worded = f"{worded.removesuffix('.')}. That choice is on the Data screen."
    goal = "\nOr write the goal in the rule file, as in `reward = 3 * sold - waste`."
    return worded + (goal if "`--reward`" in message else "")
