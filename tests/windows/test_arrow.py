import numpy as np
import pyarrow as pa
import pytest

from windows.arrow import from_numpy, from_texts


@pytest.mark.parametrize("kind", [bool, np.uint8, np.int32, np.uint64, np.float64])
@pytest.mark.parametrize("count", [0, 1, 8, 67])
def test_arrays_equal_those_that_pyarrow_makes(kind, count):
    rng = np.random.default_rng(count)
    values, null = rng.integers(3, size=2 * count).astype(kind)[::2], rng.random(count) < 0.3
    for mask in (None, null):
        from_numpy(values, mask).validate(full=True)
        assert from_numpy(values, mask).equals(pa.array(values, mask=mask))


@pytest.mark.parametrize("texts", [[], [""], ["µg", "", "bed 7"]])
def test_texts_equal_those_that_pyarrow_makes(texts):
    assert from_texts(texts).equals(pa.array(texts, pa.string()))
