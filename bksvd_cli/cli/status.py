"""Exit statuses."""

DONE = 0
FAILED = 1
USAGE = 2
SIGNALLED = 128  # Plus the signal's number, as shells count: 130 for Ctrl-C, 143 for SIGTERM.
CLOSED_PIPE = SIGNALLED + 13  # What SIGPIPE gives any other filter.
