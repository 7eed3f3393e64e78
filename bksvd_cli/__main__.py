"""The `bksvd` command, which `python -m bksvd_cli` runs too."""

import os
import signal

from bksvd_cli.cli import status


def main() -> None:
    """Take over Ctrl-C before loading anything, so that an early one gives no traceback."""
    signal.signal(signal.SIGINT, lambda number, _: os._exit(status.SIGNALLED + number))
    from bksvd_cli.cli.main import main as run

    run()


if __name__ == "__main__":
    main()
