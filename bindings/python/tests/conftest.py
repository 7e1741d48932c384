import os

import pytest
import umbel as um


@pytest.fixture(scope="session")
def device():
    return um.Device(os.environ.get("UMBEL_DEVICE") or "cpu")
