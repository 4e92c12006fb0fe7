"""Edits of a rule file in place, and the merging of two."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exid_rules.authoring.rewrite.goal import weights_in, with_weights
from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.authoring.rewrite.merge import merged
from exid_rules.syntax import nodes as s

BASE = "a\nb\nc\n"


@pytest.mark.parametrize(
    ("mine", "theirs", "both"),
    [
        ("A\nb\nc\n", "a\nB\nc\n", "A\nB\nc\n"),
        ("a\nb\nc\nmine", "a\nb\nc\ntheirs\n", "a\nb\nc\ntheirs\nmine"),
        ("a\nx\nb\nc\n", "a\ny\nb\nc\n", "a\ny\nx\nb\nc\n"),
        ("A\nb\nc\n", "A\nb\nC\n", "A\nb\nC\n"),
    ],
)
def test_edits_to_different_lines_merge_and_merging_again_adds_nothing(mine, theirs, both):
    assert merged(BASE, mine, theirs) == (both, [])
    assert merged(BASE, mine, both) == (both, [])


def test_a_conflict_gives_both_texts_and_the_winner_takes_only_those_lines():
    mine, theirs = "A\nmine\nc\n", "a\ntheirs\nC\n"
    assert merged(BASE, mine, theirs) == ("A\nmine\nC\n", [("mine", "theirs")])
    assert merged(BASE, mine, theirs, "theirs").text == "A\ntheirs\nC\n"
    assert merged(BASE, "", theirs).conflicts
    assert merged(BASE, "a\nc\n", "a\nb\nC\n") == ("a\nC\n", [])


texts = st.lists(st.sampled_from(["a", "b", "c", "d", "e", ""]), max_size=6).map("\n".join)


@given(texts, texts, texts)
def test_no_new_line_is_lost_without_a_conflict(base, mine, theirs):
    text, conflicts = merged(base, mine, theirs)
    new = {*mine.split(), *theirs.split()} - {*base.split()}
    assert new <= {*text.split(), *(line for each in conflicts for line in each.theirs.split())}


def test_a_line_goes_among_its_like_and_the_authors_comments_stay():
    lines = Lines("# Mine\nstate x  # in mm\nactions a, b\n\nif x > -> a\n")
    lines = lines.put("state y", lines.of(s.State)).put('group from "G"').put("outcome z")
    assert lines.text == (
        '# Mine\ngroup from "G"\n\nstate y  # in mm\nactions a, b\noutcome z\n\nif x > -> a\n'
    )
    assert "\n# in mm\nactions" in lines.without(*lines.of(s.State)).text


@pytest.mark.parametrize(
    ("goal", "weights"),
    [
        ("profit - 2 * waste", {"profit": 1, "waste": -2}),
        ("−0.5 * a * b + (x > 1) - -c", {"a * b": -0.5, "(x > 1)": 1, "c": 1}),
        ("-max(0, 3 - x) / 2", {"-max(0, 3 - x) / 2": 1}),
        ("x > 3", {"(x > 3)": 1}),
    ],
)
def test_any_goal_is_a_weighted_sum(goal, weights):
    lines = Lines(f"reward = {goal}\n")
    assert weights_in(lines) == weights
    assert weights_in(with_weights(lines, weights | {"more": -3})) == weights | {"more": -3}
