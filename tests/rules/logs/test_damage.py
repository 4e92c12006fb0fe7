"""Seeded mutations of a good file in each format: a log or one of our errors, and nothing else."""

import random
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

import exid_rules
from exid_rules import ExidError, read_log
from exid_rules.authoring.init.outline import read_outline
from exid_rules.logs.log import LogOptions
from tests.support import formats

RULES = exid_rules.parse(formats.RULES)
PIECES = [bytes([each]) for each in b',;\t"\n\r\0\xff -.9e{}[]<>:']
PIECES += [b"nan", b"1e999", b"null", b"9" * 30, b"\xef\xbb\xbf", b"\xff\xff\xff\x7f", b"\\ud800"]
ROUNDS = 20


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, piece = rng.randrange(len(data)), rng.choice([*PIECES, rng.randbytes(1)])
        data[at : at + rng.choice([len(piece), len(piece), 0, 5])] = piece
    return bytes(data[: rng.choice([None] * 19 + [len(data) // 2])])


def mutate(path, good, rng):
    """In an archive, one member is changed, or the checksum would catch nearly all."""
    Path(path).write_bytes(good)
    if not zipfile.is_zipfile(path) or rng.random() < 0.2:
        Path(path).write_bytes(mutated(good, rng))
        return
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    chosen = rng.choice([name for name in members if "docProps" not in name])
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, mutated(data, rng) if name == chosen else data)


@pytest.mark.parametrize("name", formats.WRITERS)
def test_a_damaged_file_gives_our_own_errors_only(name, write, capfd):
    formats.WRITERS[name](name)
    good, rng, messages = Path(name).read_bytes(), random.Random(0), []
    for _ in range(ROUNDS):
        mutate(name, good, rng)
        try:
            read_log(name, RULES)
        except ExidError as error:
            messages.append(str(error))
        with suppress(ExidError):
            read_outline(name, LogOptions())
    assert messages
    assert [message for message in messages if not message.startswith(name)] == []
    # Polars prints a panic of its own on some damaged Parquet files, before we refuse them.
    assert capfd.readouterr().err == "" or name.endswith(".parquet")
