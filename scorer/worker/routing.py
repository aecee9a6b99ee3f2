"""Where a stay lives: the partition that Kafka's own partitioner gives its id."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from aiokafka.partitioner import murmur2

from windows.arrays import Ints


@lru_cache(maxsize=1 << 18)
def _hash(stay_id: str) -> int:
    return int(murmur2(stay_id.encode(errors="replace"))) & 0x7FFFFFFF


def homes(stay_ids: Sequence[str], partitions: int) -> Ints:
    return np.fromiter(map(_hash, stay_ids), np.int64, len(stay_ids)) % partitions
