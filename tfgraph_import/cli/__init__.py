"""The tfgraph2net command."""

import gc
import os
import sys
from collections.abc import Sequence

from tfgraph_import.cli.parser import parse_arguments
from tfgraph_import.errors import Error
from tfgraph_import.report.text import printable, shortened

REFUSED, INTERRUPTED, BROKEN_PIPE = 2, 130, 141
_LONGEST_MESSAGE = 2000


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit status. With no arguments it is the whole program: it reads `sys.argv` and ends the process."""
    if arguments is not None:
        return _status(arguments)
    # Collecting cycles while a graph grows, and tearing the interpreter down, would be much of a short run.
    gc.disable()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os._exit(_status(sys.argv[1:]))


def _status(arguments: Sequence[str]) -> int:
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _complain("interrupted", INTERRUPTED)
    except BrokenPipeError:
        return BROKEN_PIPE
    except Exception as error:
        if os.environ.get("TFGRAPH2NET_TRACEBACK"):
            raise
        if isinstance(error, Error | OSError):
            return _complain(str(error))
        if isinstance(error, MemoryError):
            return _complain(f"out of memory. {error}")
        return _complain(f"internal error, {error!r}. Set TFGRAPH2NET_TRACEBACK=1 to see where, and please report it")


def _dispatch(arguments: Sequence[str]) -> int:
    try:
        options = parse_arguments(arguments)
    except SystemExit:  # After --help or --version.
        return 0
    from tfgraph_import.cli.commands import COMMANDS

    return COMMANDS[options.command](options)


def _complain(message: str, status: int = REFUSED) -> int:
    print(f"tfgraph2net: {shortened(printable(message.strip()), _LONGEST_MESSAGE)}", file=sys.stderr, flush=True)
    return status
