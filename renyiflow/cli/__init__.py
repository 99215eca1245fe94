"""The command line. It builds flowgraphs from arguments and shows them; it holds no mathematics.

Commands import what they need when they run, so that `--help` loads nothing heavy.
"""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from renyiflow.cli import messages
from renyiflow.cli.demo import demo
from renyiflow.cli.entropy import entropy
from renyiflow.cli.housekeeping import install_grc, keygen
from renyiflow.cli.info import info
from renyiflow.cli.monitor import monitor
from renyiflow.cli.report import report
from renyiflow.cli.scan import scan
from renyiflow.cli.sections import SectionedCommand
from renyiflow.cli.simulate import simulate
from renyiflow.cli.view import view

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in entropy, monitor, view, report, scan, info, simulate, demo, keygen, install_grc:
    app.command(cls=SectionedCommand)(command)


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Track the Rényi entropy of recordings and live signals, sample by sample."""
    if version:
        from importlib import metadata

        print("renyiflow", metadata.version("renyiflow"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main() -> None:
    # Numba and Matplotlib load half a million lasting objects. Sweeping them again and again, and
    # once more at exit, would be a third of a short run.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows has no λ
    messages.show_log()
    try:
        sys.exit(app(prog_name="renyiflow", standalone_mode=False))
    except typer.BadParameter.__mro__[1] as error:  # type: ignore[misc]  # any usage error
        messages.say(f"error: {error.format_message()}")
        sys.exit(messages.BAD_USAGE)
