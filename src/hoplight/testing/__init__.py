"""The tests that every model must pass, for any package that registers one. Needs pytest."""

import pytest

pytest.register_assert_rewrite("hoplight.testing.contract", "hoplight.testing.planted")

from hoplight.testing.contract import ModelContract  # noqa: E402

__all__ = ["ModelContract"]
