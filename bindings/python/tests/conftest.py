import os
import signal

import pytest
import umbel as um

# A job that a shell starts in the background inherits an ignored SIGINT, and the tests of Ctrl-C would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def device():
    return um.Device(os.environ.get("UMBEL_DEVICE") or "cpu")
