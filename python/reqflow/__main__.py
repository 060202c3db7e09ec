"""The `reqflow` command."""

import signal
import sys

from ._native import command


def main() -> int:
    """Runs the command on the process's arguments, and returns its exit status."""
    # The command has its own rules for Ctrl-C, and Python's handler would only put it off.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return command(["reqflow", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
