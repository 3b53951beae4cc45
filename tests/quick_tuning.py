"""A fixture for tests that send whole models through the kernels, and do not test the tuner."""

import pytest

from deploy.backend.compile import tuner


@pytest.fixture(autouse=True)
def first_variant_wins(monkeypatch):
    """The tests' clock picks it anyway, but only after each variant of each layer is compiled."""
    monkeypatch.setattr(tuner, "fastest_variant", lambda _, __, variants, ___: variants[0])
