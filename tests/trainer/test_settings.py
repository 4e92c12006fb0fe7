import re
from dataclasses import fields

from exid_trainer.config.settings import DECLARED, SECTIONS, Settings, resolve_settings


def flags_in(text):
    return set(re.findall(r"(?m)^  (?:-o, )?--([\w-]+)", text))


def test_help_shows_a_dozen_flags_and_help_all_shows_every_setting(cli):
    brief, whole = (flags_in(cli("train", flag).stdout) for flag in ("--help", "--help-all"))
    assert {"output", "method", "help-all"} <= brief
    assert len(brief) <= 13
    assert whole >= brief | {"preset", "dates", *(name.replace("_", "-") for name in DECLARED)}


def test_no_two_settings_share_a_name():
    assert sum(map(len, SECTIONS.values())) == len(DECLARED)
    assert not DECLARED.keys() & {f.name for f in fields(Settings) if "setting" not in f.metadata}


def test_a_manifests_settings_give_the_same_settings_under_any_preset():
    settings = resolve_settings("paper", None, {"steps": 600, "hidden": [4], "check_every": None})
    assert (settings.hidden, settings.exid.warm_start, settings.exid.check_every) == ((4,), 100, 12)
    assert resolve_settings("default", None, settings.flat()) == settings
