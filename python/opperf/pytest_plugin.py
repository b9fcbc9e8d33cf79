"""The fixture `opperf_gate`. pip registers it; in a checkout, give `-p opperf.pytest_plugin`."""

from collections.abc import Callable

import pytest

from .callables import gate
from .result import Result


@pytest.fixture
def opperf_gate() -> Callable[..., Result]:
    """`opperf_gate(reference, candidate, *arguments)` fails if the candidate is wrong or slower."""
    return gate
