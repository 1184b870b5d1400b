"""What the command says beside its table, and its exit statuses."""

import re
import shlex
import sys

from netchoice.cli.options import MODEL_OPTIONS, NETWORK_OPTIONS, NETWORK_SWITCHES, flag_of

FAILED, BAD_USAGE, DOUBTFUL, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141


_KEYWORD = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""  # the user's own text, which stays as it is
    r"|(?<![\w./])(?P<keyword>[a-z_]+)=(?P<value>'[^']*'|True|False|None|\d+|\{'[^']*': '[^']*'\})?"
    r"|(?P<call>build_choices|(?:ConditionalLogit\.)?from_network|EventRate(?![.]\w))"
)


def in_flags(message: str) -> str:
    """A message of the library, with flags in the place of its Python keywords."""
    switches = {(key, str(value)): flag for flag, (key, value, _) in NETWORK_SWITCHES.items()}
    flagged = {*NETWORK_OPTIONS, *MODEL_OPTIONS}
    flagged |= {"split", "verbatim", "negatives", "maxiter", "dense"}

    def reworded(match: re.Match[str]) -> str:
        keyword, value = match["keyword"], match["value"] or ""
        if match["call"]:
            flags = {"build_choices": "--negatives", "EventRate": "--rate"}
            return flags.get(match["call"], "a run without sampling")
        if (keyword, value) in switches:
            return switches[keyword, value]
        if keyword in flagged:
            words = map(shlex.quote, re.findall("'([^']*)'", value) or value.split())
            return " ".join([flag_of(keyword), *words])
        if keyword == "layers":
            return "--layer"
        if keyword == "max_rows" and not value:
            return "--max-file-rows"
        if keyword in ("missing", "max_rows", "n_choices"):
            return f"Python's {match[0]}"
        return match[0]

    return _KEYWORD.sub(reworded, message)


def say(kind: str, message: str) -> None:
    """One line on standard error."""
    print(f"netchoice: {kind}: {' '.join(message.splitlines())}", file=sys.stderr)
