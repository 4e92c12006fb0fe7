"""Where a seed becomes random numbers."""

import zlib

import numpy as np


def stream(seed: int, purpose: str) -> np.random.Generator:
    """One of its own for each purpose, so that drawing from one moves no other."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def policy_stream(seed: int) -> np.random.Generator:
    """`reset(seed=n)` gives a simulator the stream of `default_rng(n)`, so a policy has another."""
    return np.random.default_rng([seed, 1])
