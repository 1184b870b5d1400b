"""The names of coefficients, as patsy writes them."""

from collections.abc import Collection


def factors_of(name: str) -> list[str]:
    """The factors of an interaction: ``a:f(b[1:])`` has ``a`` and ``f(b[1:])``."""
    factors, depth = [""], 0
    for character in name:
        depth += (character in "([{") - (character in ")]}")
        if character == ":" and not depth:
            factors.append("")
        else:
            factors[-1] += character
    return factors


def term_key(name: str, classes: Collection[str] = ()) -> tuple[str, ...]:
    """What two names of one coefficient share, such as ``a:b`` and ``b:a``.

    A mixture's coefficient begins with one of its `classes`, which is no factor and stays first.
    """
    first, *others = factors_of(str(name))
    return (first, "", *sorted(others)) if first in classes else tuple(sorted([first, *others]))
