"""The `umbel` command."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the process's command line, and gives its exit code."""
    # Python's own handler would only note a Ctrl-C. `umbel render` sets one that saves the picture.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["umbel", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
