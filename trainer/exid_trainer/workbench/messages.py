"""Words a command's messages for someone who has screens, and no command line."""

import re

from exid_trainer.workbench.reading import SWITCHES

_CONTROLS = {
    "drop-missing": SWITCHES["drop_missing"],
    "bad-rows": SWITCHES["bad_rows"],
    "last-row": SWITCHES["last_row"],
    "sheet": "Sheet",
    "encoding": "Encoding",
    "decimal": "Decimal mark",
    "dates": "Dates",
    "timezone": "Time zone",
    "episode": "Which case or episode",
    "step": "Step within the case",
}
_CODE = r"(?:`|<code>)"
_FLAG = re.compile(rf"{_CODE}--([a-z-]+)[^`<]*(?:`|</code>)")
_COMMAND = re.compile(rf"{_CODE}(?:exid-rules |[a-z]+ (?:RULES|RUN|--)|--[a-z])")
_ASIDE = re.compile(r" \([^()]*\)|,? or (?:with )?(?:`--[^`]*`)(?:, or with `--[^`]*`[^.]*)?")
_PARAGRAPH = re.compile(r"(<(p|li)\b[^>]*>)(.*?)(</\2>)", re.DOTALL)


def without_commands(message: str) -> str:
    """A flag gives way to its control. Whatever else speaks of a flag or a command is left out."""

    def control(flag: re.Match[str]) -> str:
        return f"“{_CONTROLS[flag[1]]}”, on the Data screen," if flag[1] in _CONTROLS else flag[0]

    message = re.sub(r"(`--([a-z-]+) [^`]*`) or `--\2 [^`]*`", r"\1", message)
    worded = re.sub(r",(?=[.,]|$| or “)", "", _FLAG.sub(control, message))
    worded = _ASIDE.sub(lambda aside: "" if _COMMAND.search(aside[0]) else aside[0], worded)
    sentences = re.split(r"(?<=[.?])(?=\s)", worded)
    return "".join(each for each in sentences if not _COMMAND.search(each)).strip()


def about_cases(message: str) -> str:
    """What is wrong with a day's cases is mended in their file, and not in a run's rules."""
    message = re.sub(
        r"the limits on lines? .* leave no action",
        "the limits leave no action. Correct that row, or take it out and decide it yourself",
        message,
    )
    # The codes beside a category's words mean nothing to whoever typed the word.
    message = re.sub(
        r"which is not declared(\..*)",
        lambda found: (
            "which the rules do not know" + re.sub(r" \(\d+\)(?=,| or |\.|$)", "", found[1])
        ),
        message,
    )
    return re.sub(r" If it has another name, add `from[^\n]*| `--bad-rows[^\n]*", "", message)


def section_without_commands(html: str) -> str:
    def mended(found: re.Match[str]) -> str:
        words = without_commands(found[3]) if _COMMAND.search(found[3]) else found[3]
        return f"{found[1]}{words}{found[4]}" if words.strip() else ""

    return _PARAGRAPH.sub(mended, html)
