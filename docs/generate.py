"""Writes the reference pages from the docstrings and from --help: `make reference`."""

import inspect
import re
import textwrap
from pathlib import Path

import typer

import renyiflow
from renyiflow import blocks, cli
from renyiflow.flowgraphs import Source

SHARED = "parameters", "restore", "state"  # methods that reference.md describes once
NOTICE = "`make reference` writes this page from the source, so make any change there."


def signature(thing):
    """Without annotations, which would double its length."""
    given = inspect.signature(thing)
    kept = (each for each in given.parameters.values() if each.name != "self")
    bare = [each.replace(annotation=each.empty) for each in kept]
    text = str(given.replace(parameters=bare, return_annotation=given.empty))
    return "\n    ".join(textwrap.wrap(f"{thing.__name__}{text}", 96))


def as_markdown(docstring):
    """An indented example is Markdown already. The arguments become a list."""
    text, _, arguments = docstring.partition("Args:\n")
    return (text + re.sub(r"(?m)^([*\w, ]+):", r"- `\1`:", textwrap.dedent(arguments))).strip()


def entry(thing, heading=None):
    description = as_markdown(inspect.getdoc(thing))
    return f"{heading or f'### {thing.__name__}'}\n\n```\n{signature(thing)}\n```\n\n{description}"


def role(block):
    if "Takes " in block.__doc__:
        return "Processing"
    return "Sources" if issubclass(block, Source) else "Sinks"


def block_page():
    found = [getattr(blocks, name) for name in sorted(blocks.__all__)]
    roles = {
        "Sources": "A source takes nothing, and begins a flowgraph.",
        "Processing": "Each says what it takes and gives.",
        "Sinks": "A sink passes its input on unchanged, so other blocks may follow it.",
    }
    parts = ["# Blocks", f"These are in `renyiflow.blocks`. {NOTICE}"]
    for heading, words in roles.items():
        some = [each for each in found if role(each) == heading]
        links = ", ".join(f"[{each.__name__}](#{each.__name__.lower()})" for each in some)
        parts += [f"## {heading}", f"{words} They are {links}.", *map(entry, some)]
    return parts


def estimator_page():
    parts = ["# Estimators", f"These are in `renyiflow`, and work on arrays. {NOTICE}"]
    for name in sorted({*renyiflow.__all__} - {"RenyiflowError"}):
        parts.append(entry(thing := getattr(renyiflow, name), f"## {name}"))
        members = inspect.getmembers(thing, inspect.isroutine) if inspect.isclass(thing) else ()
        own = (pair for pair in members if pair[0][0] != "_" and pair[0] not in SHARED)
        parts += (entry(each, f"### {name}.{key}") for key, each in own)
    return parts


def command_page():
    parts = ["# Commands", f"This is each command's `--help`. {NOTICE}"]
    for name, command in typer.main.get_command(cli.app).commands.items():
        context = command.context_class(command, info_name=f"renyiflow {name}", terminal_width=110)
        parts += [f"## {name}", f"```\n{command.get_help(context)}\n```"]
    return parts


def pages():
    made = {"blocks": block_page(), "estimators": estimator_page(), "commands": command_page()}
    folder = Path(__file__).parent
    return {folder / f"{name}.md": "\n\n".join(parts) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
