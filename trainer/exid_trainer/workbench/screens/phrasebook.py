"""The kinds of line that an expert most often wants, each with an example."""

from exid_trainer.workbench.screens.widgets import box, text

PHRASES = {
    "if stock < 20 and not holiday -> order = 30": "Advice on an amount. The log may overrule it.",
    "if pain > 6 -> refer": "Advice on a choice. The first rule that matches decides.",
    "if pain > 9 -> usual": "Leaves such cases to the people who decide today.",
    "never order > 100 - stock": "A hard limit on an amount. Nothing overrules it.",
    "never discharge if fever": "A hard limit on a choice.",
    "param low = 20 in [5, 40]": "A number that you are unsure of. The log can improve it.",
    "reward = 3 * sold - 0.1 * stock": "The goal: what one decision earns.",
    "measure shortage = demand - sold": "Something to watch, in its own units.",
    "next(stock) = stock - sold + order": "An effect that holds exactly. Use ~ for “roughly”.",
    "demand depends on weekday": "All that causes something. Effects make a small log go further.",
    "next(stock) rises with order": "Which way an effect goes.",
    "action depends on stock, weekday": "All that past decisions went by. No log can show this.",
    'missing "unavailable", "n/e"': "More words that the log has for no value.",
    "skip rows where stock < 0": "Rows that are no data. They are counted as left out.",
    "expect stock = 5 -> order = 30": "An example that the rules must keep giving.",
}


def phrasebook() -> None:
    with box("briefing", "details"):
        text("What can I write?", "summary")
        with box(tag="table"):
            for example, meaning in PHRASES.items():
                with box(tag="tr"):
                    text(example, "td", "code")
                    text(meaning, "td", "text")
