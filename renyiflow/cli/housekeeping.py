"""Commands that write a file or two for other programs to use."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument

from renyiflow.cli.messages import reporting_errors, say
from renyiflow.cli.options import Force
from renyiflow.errors import OverwriteError
from renyiflow.storage.files import first_line, holds_data, replacing


def keygen(
    file: Annotated[Path, Argument(metavar="FILE", help="A new file.")], force: Force = False
) -> None:
    """Make a key for --curve. Copy it to both ends of a link."""
    with reporting_errors():
        from renyiflow.blocks.network.endpoint import write_key

        write_key(file, force)
        say(f"wrote a secret key to {file}")


def install_grc(
    folder: Annotated[
        Path | None,
        Argument(metavar="[FOLDER]", help="By default, those that old and new versions search."),
    ] = None,
    force: Force = False,
) -> None:
    """Add our blocks to GNU Radio Companion."""
    with reporting_errors():
        definitions = sorted(Path(__file__).parent.with_name("gnuradio").glob("*.block.yml"))
        for each in [folder] if folder else _companions_folders(definitions):
            each.expanduser().mkdir(parents=True, exist_ok=True)
            for definition in definitions:
                _install(definition, each.expanduser() / definition.name, force)


def _companions_folders(definitions: list[Path]) -> list[Path]:
    """From 3.10.11, Companion searches a new folder if that exists, and otherwise the old one."""
    if chosen := os.environ.get("GRC_HIER_PATH"):
        return [Path(chosen)]
    old = Path.home() / ".grc_gnuradio"
    new = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "gnuradio")
    # To make the new one would hide the user's own blocks in the old.
    has_others = {each.name for each in old.glob("*")} - {each.name for each in definitions}
    return [old] if has_others and not new.exists() else [old, new]


def _install(definition: Path, target: Path, force: bool) -> None:
    # Companion knows a block by its first line, so that line shows a definition to be ours.
    if holds_data(target) and not (force or first_line(target) == first_line(definition)):
        raise OverwriteError.of(target)
    with replacing(target) as file:
        file.write(definition.read_bytes())
    say(f"wrote {target}")
