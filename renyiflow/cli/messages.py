"""What the commands say. All of it goes to standard error, which leaves the output clean."""

import contextlib
import errno
import logging
import signal
import sys
from collections.abc import Iterator

import typer

from renyiflow.errors import OverwriteError, ParameterError, RenyiflowError, WiringError, explain

FAILED, BAD_USAGE, SIGNALLED = 1, 2, 128  # exit statuses; the last has the signal's number added


def printable(text: str) -> str:
    """File names may hold line breaks or terminal codes."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # the reader or the terminal may have gone
        print(f"renyiflow: {printable(text)}", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


def show_log() -> None:
    logger = logging.getLogger("renyiflow")
    logger.handlers = [_Log()]
    logger.setLevel(logging.INFO)


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
    """Turn what a user can mend into one line and an exit status."""
    try:
        yield
    except RenyiflowError as error:
        is_usage = isinstance(error, OverwriteError | ParameterError | WiringError)
        text, status = str(error), BAD_USAGE if is_usage else FAILED
    except OSError as error:
        text, status = explain(error), FAILED
        if error.errno == errno.EPIPE:
            text = f"{error.filename or 'standard output'} was closed by its reader"
            status = SIGNALLED + getattr(signal, "SIGPIPE", 0)
    except MemoryError as error:
        text, status = f"out of memory: {error}", FAILED
    except KeyboardInterrupt:
        text, status = "aborted", SIGNALLED + signal.SIGINT
    else:
        return
    say(f"error: {text}")
    raise typer.Exit(status)
