"""The random terms of a formula, such as ``(x + y | source)``, in the syntax of R's lme4."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import patsy

#: Strings, in which nothing counts, and the brackets and operators that divide a formula.
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|\|\||[][(){}+|~,-]""")


class RandomTerm(NamedTuple):
    """The `effects` that vary from one value of `group` to the next, as a formula's right side."""

    effects: str
    group: str
    is_correlated: bool = True

    def __str__(self) -> str:
        group = self.group if self.group.isidentifier() else f"Q({self.group!r})"
        return f"({self.effects} {'|' if self.is_correlated else '||'} {group})"

    @property
    def slopes(self) -> list[patsy.Term]:
        """Its terms, but for an intercept."""
        try:
            return list(_terms_with_factors(self.effects))
        except patsy.PatsyError as error:
            raise ValueError(f"Cannot read the random term {self}: {error.message}.") from None

    @property
    def has_intercept(self) -> bool:
        """Whether it has a 1 among its effects. Unlike in lme4, none is implied."""
        return "1" in top_level(self.effects, "+")


@lru_cache
def _terms_with_factors(effects: str) -> tuple[patsy.Term, ...]:
    # A fit asks dozens of times, and patsy's parser would take a tenth of a small fit's time.
    terms = patsy.ModelDesc.from_formula(effects).rhs_termlist
    return tuple(term for term in terms if term.factors)


def split_random(text: str) -> tuple[str, list[RandomTerm]]:
    """Return a formula without its random terms, and those terms."""
    kept, found = [], []
    for sign, piece in _pieces(text, "+", "-", "~"):
        if (term := _random_term(piece.strip())) is None:
            kept.append(sign + piece)
        elif sign == "-":
            raise ValueError(f"The random term {term} cannot be subtracted. Leave it out.")
        else:
            found.append(term)
            kept.append("~" * (sign == "~"))
    if not found:
        return text, []
    rest = re.sub(r"^([^~+]*~)?\s*\+", r"\1", "".join(kept)).strip()
    return rest + " 1" * rest.endswith("~") or "1", found


def _random_term(piece: str) -> RandomTerm | None:
    if not (piece.startswith("(") and piece.endswith(")")):
        return None
    sides = list(_pieces(piece[1:-1], "|", "||"))
    if len(sides) != 2:
        return None
    (_, effects), (bar, group) = sides
    try:
        grouping = ast.parse(group.strip(), mode="eval").body
    except SyntaxError:
        grouping = None
    match grouping:
        case ast.Name(name) | ast.Call(ast.Name("Q" | "C"), [ast.Constant(name) | ast.Name(name)]):
            term = RandomTerm(effects.strip(), str(name), bar == "|")
            if not (term.slopes or term.has_intercept):
                raise ValueError(f"The random term {piece} has no effect before its bar.")
            return term
    raise ValueError(
        f"In the random term {piece}, the bar must be followed by the name of one column, such as "
        f"source. To combine two columns, make a third. For a logical or, write I{piece}."
    )


def top_level(text: str, separator: str) -> list[str]:
    """Split a text at each `separator` that is outside all brackets and strings."""
    return [piece.strip() for _, piece in _pieces(text, separator)]


def _pieces(text: str, *separators: str) -> Iterator[tuple[str, str]]:
    """Cut a text at the `separators` outside all brackets. Yield each one with what follows it."""
    depth, before, start = 0, "", 0
    for token in _TOKENS.finditer(text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth < 0:
            break
        if not depth and token[0] in separators:
            yield before, text[start : token.start()]
            before, start = token[0], token.end()
    yield before, text[start:]
