"""Commands that write a file or two for other programs to use."""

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
    folder: Annotated[Path, Argument(metavar="FOLDER", help="One that it searches.")] = Path(
        "~/.grc_gnuradio"
    ),
    force: Force = False,
) -> None:
    """Add our blocks to GNU Radio Companion."""
    with reporting_errors():
        folder.expanduser().mkdir(parents=True, exist_ok=True)
        for definition in sorted(Path(__file__).parent.with_name("gnuradio").glob("*.block.yml")):
            target = folder.expanduser() / definition.name
            # Companion knows a block by its first line, so that line shows a definition to be ours.
            is_free = (
                force or not holds_data(target) or first_line(target) == first_line(definition)
            )
            if not is_free:
                raise OverwriteError.of(target)
            with replacing(target) as file:
                file.write(definition.read_bytes())
            say(f"wrote {target}")
