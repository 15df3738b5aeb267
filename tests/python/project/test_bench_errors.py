import numpy as np
import pytest

from exports import relative_error


def test_an_error_is_relative_to_the_largest_magnitude():
    assert relative_error(np.array([1.0, -8]), np.array([3.0, -8])) == 0.25


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(("result", "reference"), [(np.nan, 1.0), (1.0, np.nan), (1.0, np.inf)])
def test_no_tolerance_admits_what_cannot_be_compared(result, reference):
    assert relative_error(np.array([result, 2]), np.array([reference, 2])) == np.inf
