"""Help that sorts a command's many options under headings."""

from typing import Any

from typer.core import TyperCommand

_SECTIONS = {
    "Saying what the input holds": "format interleaved iq columns time_column samples no_check",
    "Tuning the search": "false_alarms channels baseline short_bursts merge settle frame",
    "Radios": "gain antenna sweep dwell",
    "Receiving from a socket": "socket bind key idle_timeout from_zero relay curve",
    "Sending to a socket": "out_connect out_key pass_tags messages wait",
    "Long runs and other outputs": "checkpoint device listen clips_limit out_format force",
}
_HEADINGS = {name: heading for heading, names in _SECTIONS.items() for name in names.split()}
_FEW = 12  # options, which need no headings


class SectionedCommand(TyperCommand):
    """The options that are under no heading matter most, and come first."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if each.param_type_name == "argument")
        return [*(str(each.metavar) for each in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {key: [] for key in ("Arguments", "Options", *_SECTIONS)}
        for each in (parameters := self.get_params(ctx)):
            heading = _HEADINGS.get(each.name or "") if len(parameters) > _FEW else None
            if each.param_type_name == "argument":  # Typer would add its Python type
                sections["Arguments"].append((each.metavar, getattr(each, "help", None) or ""))
            else:
                sections[heading or "Options"] += filter(None, [each.get_help_record(ctx)])
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)
