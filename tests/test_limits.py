"""What is past a limit, or claims to be, is refused within a cap on memory and time."""

import gzip
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest

import exid_rules
from exid_rules.runtime import folder
from tests.support import formats

CAPPED = (
    "import resource, exid_rules.cli\n"
    "resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))\n"
    "exid_rules.cli.main()"
)


def refusal(*arguments):
    threads = {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", CAPPED, *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=60, env=os.environ | threads
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def sparse(path):
    with open(path, "ab") as file:
        file.truncate(3_000_000_000)


def npz(path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**10, 2)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("observations.npy", header.getvalue())


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("observations", (10**10, 2), "f4", chunks=(100, 2))


def far_corner(path):
    formats.workbook(path, log=[*formats.ROWS, {16_000: 1}, *[[1]] * 1000])


def parquet(path):
    nothing = pl.LazyFrame().select(heat=pl.repeat(None, 260_000_000, dtype=pl.Boolean))
    nothing.sink_parquet(path, row_group_size=10_000_000)


def text(content):
    return lambda path: Path(path).write_text(content)


LOGS = {
    "large.csv": sparse,
    "wide.csv": text("heat," * 300_000),
    "short-lines.csv": text("heat," * 100_000 + "\n1" * 10_000),
    "packed.csv.gz": lambda path: Path(path).write_bytes(gzip.compress(b"0" * 10**7) * 210),
    "keys.jsonl": text("".join(f'{{"k{at}": 1}}\n' for at in range(20_000))),
    "claim.npz": npz,
    "claim.h5": hdf5,
    "corner.xlsx": far_corner,
    "empty.parquet": parquet,
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log(name, write):
    LOGS[name](name)
    said = refusal("act", write("a.rules", formats.RULES), name)
    assert f"{name}: it holds, or claims to hold, over the limit" in said


HEAD = "state x in [0, 1]\nactions a, b\n"
RULE_FILES = {
    "size": sparse,
    "brackets": text(f"{HEAD}if {'(' * 100_000}x{' + 1)' * 100_000} > 0 -> a"),
    "blocks": text(HEAD + "if x > 0 {\n" * 5000 + "otherwise -> a\n" + "}\n" * 5000),
    "doubling": text(
        f"{HEAD}let v0 = x\n"
        + "".join(f"let v{at + 1} = v{at} + v{at}\n" for at in range(500))
        + "if v500 > 0 -> a"
    ),
    "entries": text("observation 9999999\nstate x at 0 in [0, 1]\nactions a, b"),
}


@pytest.mark.parametrize("name", RULE_FILES)
def test_a_rule_file(name, write):
    RULE_FILES[name]("a.rules")
    said = refusal("check", "a.rules")
    assert any(words in said for words in ("the limit of", "100 deep", "100,000 entries"))


@pytest.mark.parametrize("name", ["manifest.json", "metrics.jsonl", "rules.rules"])
def test_a_run_with_a_huge_file(name, write):
    exid_rules.Run(**vars(exid_rules.Policy(exid_rules.parse(HEAD)))).save("run")
    sparse(f"run/{name}")
    assert "larger than the limit" in refusal("act", "run", "log.csv")


def test_a_manifest_that_claims_a_huge_state(write):
    exid_rules.Run(**vars(exid_rules.Policy(exid_rules.parse(HEAD)))).save("run")
    record = json.loads(Path("run/manifest.json").read_text())
    record["declarations"]["size"] = 10**12
    signed = {k: v for k, v in record.items() if k not in ("format", "format_version", "sha256")}
    record["sha256"]["manifest.json"] = folder._digest("manifest.json", folder._canonical(signed))
    write("run/manifest.json", json.dumps(record))
    assert "over the limit" in refusal("act", "run", "log.csv")
