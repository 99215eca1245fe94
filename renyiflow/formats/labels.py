"""Finds the channel or column that a user names."""

import collections
import functools

from renyiflow.errors import WiringError

_LISTED = 20  # names, in a message


def place_of(chosen: int | str, names: tuple[str, ...], what: str, count: int | None = None) -> int:
    """By name, in which case and the unit may be left out, or by number from zero."""
    count, places = len(names) if count is None else count, _places(names)
    place = (
        places.get(chosen, places.get(chosen.casefold(), chosen))
        if isinstance(chosen, str)
        else chosen
    )
    if place is None:
        raise WiringError(f"several {what}s are named {chosen!r}")
    if not (str(place).isdecimal() and int(place) < count):
        listed = ", ".join(map(repr, names[:_LISTED])) + "..." * (len(names) > _LISTED)
        known = f"0 to {count - 1}" + f", named {listed}" * any(names)
        raise WiringError(f"there is no {what} {chosen!r}: the {what}s are {known}")
    return int(place)


@functools.lru_cache(4)
def _places(names: tuple[str, ...]) -> dict[str, int | None]:
    """Each name's place, in either case and with or without its unit. None if several share it."""
    places: dict[str, int | None] = {}
    bare = [name.replace("[", "(").partition("(")[0].strip() for name in names]
    for forms in [*map(str.casefold, bare)], [*map(str.casefold, names)], bare, names:
        counts = collections.Counter(forms)
        places |= {form: at if counts[form] == 1 else None for at, form in enumerate(forms)}
    return places
