"""Commands that write a file or two for other programs to use."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument

from renyiflow.cli.messages import reporting_errors, say


def keygen(file: Annotated[Path, Argument(metavar="FILE", help="It must not exist.")]) -> None:
    """Make a key for --curve. Copy it to both ends of a link."""
    with reporting_errors():
        from renyiflow.blocks.network.endpoint import write_key

        write_key(file)
        say(f"wrote a secret key to {file}")


def install_grc(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="One that it searches.")] = Path(
        "~/.grc_gnuradio"
    ),
) -> None:
    """Add our blocks to GNU Radio Companion."""
    with reporting_errors():
        folder.expanduser().mkdir(parents=True, exist_ok=True)
        for definition in sorted(Path(__file__).parent.with_name("gnuradio").glob("*.block.yml")):
            say(f"wrote {shutil.copyfile(definition, folder.expanduser() / definition.name)}")
