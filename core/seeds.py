"""Random streams that are named, so that unrelated draws never share a seed."""

import hashlib

import numpy as np


def derive_seed(*names: object) -> int:
    digest = hashlib.sha256("\0".join(map(str, names)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def generator(*names: object) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*names))
