"""The table of methods. A new learner is one file in `learners/` and one line here."""

from typing import NamedTuple


class Method(NamedTuple):
    # A module of `learners/` and a class in it. They are imported, with torch, only when used.
    module: str
    learner: str
    description: str


DEFAULT_METHOD = "exid"
METHODS = {
    "exid": Method("exid", "ExID", "CQL, held to the rules where the log does not overrule them"),
    "cql": Method("cql", "CQL", "conservative Q-learning on the log alone"),
    "bc": Method("bc", "Cloning", "a clone of the logged actions"),
    "rules": Method(
        "fixed", "RulesAlone", "the rules, with any allowed action where they are silent"
    ),
    "teacher": Method("fixed", "TeacherAlone", "the network distilled from the rules"),
}
