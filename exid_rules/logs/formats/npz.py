"""A NumPy archive."""

import io
import math
import zipfile
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.lib import format as npy

from exid_rules.core.errors import ExidError, first_line
from exid_rules.logs.formats.sizes import MOST_BYTES, MOST_VALUES, check_size
from exid_rules.logs.formats.source import Source


def read_arrays(source: Source, wanted: Collection[str]) -> dict[str, Any]:
    file = io.BytesIO(source.contents())
    try:
        with zipfile.ZipFile(file) as archive:
            names = {name.removesuffix(".npy"): name for name in archive.namelist()}
            claims = [_claim(archive, name) for key, name in names.items() if key in wanted]
            check_size(source.name, sum(count for count, _ in claims), MOST_VALUES, "values")
            check_size(source.name, sum(map(math.prod, claims)), MOST_BYTES, "bytes")
            return {
                key: npy.read_array(archive.open(name), allow_pickle=False)
                if key in wanted
                else None
                for key, name in names.items()
            }
    except ExidError:
        raise
    # Damage shows as whatever the zip, inflate or header readers raise.
    except Exception as error:
        cause = first_line(error)
        raise ExidError(f"{source.name}: not a whole .npz file of plain arrays: {cause}") from error


def _claim(archive: zipfile.ZipFile, name: str) -> tuple[int, int]:
    """How many values a header claims, and the size of each."""
    with archive.open(name) as file:
        is_first = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, kind = header(file)
    return math.prod(max(1, length) for length in shape), np.dtype(kind).itemsize
