"""The flags that stand for keywords of the library."""

from netchoice.network.kinds import CHOICES
from netchoice.network.ties import RULES

#: A flag is its keyword with hyphens. Each entry has a placeholder or choices, and the help.
Options = dict[str, tuple[str | list[str], str]]

NETWORK_OPTIONS: Options = {
    "source": ("COLUMN", "who chose; a file without a header has columns 0, 1, 2, ..."),
    "target": ("COLUMN", "who was chosen"),
    "time": ("COLUMN", "when"),
    "nodes": ("FILE", "attributes of the nodes"),
    "source_nodes": ("FILE", "the same for the choosers of a bipartite network"),
    "node_id": ("COLUMN", "the node column that holds the ids (default: the first, or id)"),
    "arrival": ("COLUMN", "the node column that says from when a node is a candidate"),
    "departure": ("COLUMN", "the node column that says from when it no longer is"),
    "end": ("COLUMN", "the edge column that says from when an edge is gone"),
    "removed": ("COLUMN", "the edge column that marks a row as the end of a tie"),
    "flipped": ("COLUMN", "the edge column that marks a row as incoming"),
    "pairs": ("FILE", "covariates of pairs: source, target and columns of numbers"),
    "changes": ("FILE", "new values of the nodes' attributes: node, time and their columns"),
    "source_changes": ("FILE", "the same for the choosers of a bipartite network"),
    "within": ("COLUMN", "the node column of separate groups, within which every choice stays"),
    "chooser": (["source", "newer"], "which end of an undirected edge chose"),
    "ties": (list(RULES), "what edges with equal times are (default: by their pattern)"),
    "time_unit": ("UNIT", "of age, if times are dates: hours, years, 30D, ... (default: days)"),
    "date_format": ("FORMAT", "such as %%d/%%m/%%Y, or unix, unix_ms, partial or number"),
    "time_zone": ("ZONE", "whose clocks calendar terms read, such as Europe/Paris"),
    "missing": (["raise", "drop"], "drop leaves out, and counts, rows without an id or a time"),
    "sep": ("CHARACTER", "the separator of the edge file (default: from the file)"),
    "decimal": ("MARK", "a point or a comma (default: from the file)"),
    "encoding": ("NAME", "of the text files (default: UTF-8)"),
    "sheet": ("NAME", "the sheet of a spreadsheet that holds the edges (default: the first)"),
}

#: Flags that are given once for each column.
NETWORK_LISTS: Options = {
    "verbatim": ("COLUMN", "a column in which no value is a list, a placeholder or a misspelling"),
    "censored": (["time", "end"], "the first time means any earlier, or the last end any later"),
}

#: Flags without a value: the keyword that each sets, to what, and the help.
NETWORK_SWITCHES = {
    "--no-source": ("source", None, "links come from outside the network"),
    "--no-time": ("time", None, "an edge takes its source's arrival"),
    "--no-arrival": ("arrival", None, "ignore the node column called arrival"),
    "--no-departure": ("departure", None, "no node column says when a node leaves"),
    "--directed": ("directed", True, "edges have a direction, whatever a column says"),
    "--undirected": ("directed", False, "edges have no direction; see --chooser and --choice"),
    "--bipartite": ("bipartite", True, "sources and targets have separate ids"),
    "--no-bipartite": ("bipartite", False, "they do not, although no source is ever a target"),
    "--roster": ("roster", True, "every listed node is a candidate from the start"),
    "--within-components": ("within", True, "choices stay within the parts that never link"),
    "--no-within": ("within", None, "anyone could be chosen, although some parts never link"),
    "--symmetric-pairs": ("symmetric_pairs", True, "a row of --pairs holds both ways"),
    "--no-symmetric-pairs": ("symmetric_pairs", False, "it holds only from source to target"),
    "--no-end": ("end", None, "no column says when an edge is gone"),
    "--no-removed": ("removed", None, "no row is the end of a tie"),
    "--no-flipped": ("flipped", None, "the source of every row chose"),
    "--repeats": ("repeats", True, "count every edge of a pair, not only the earliest"),
    "--no-repeats": ("repeats", False, "only the earliest, even for a rate or for who acts"),
    "--dayfirst": ("dayfirst", True, "03/04/2020 is 3 April"),
    "--no-dayfirst": ("dayfirst", False, "03/04/2020 is 4 March"),
    "--header": ("header", True, "the edge file has a header (default: from the file)"),
    "--no-header": ("header", False, "it has none"),
}

MODEL_OPTIONS: Options = {
    "choice": (list(CHOICES), "whom a node links to (default), who acts, which tie ends, ..."),
    "among": ("CONDITION", "limit the candidates, as in fof or 'degree > 0'"),
    "start": ("TIME", "model the edges from this time on"),
    "stop": ("TIME", "model the edges before this time"),
    "freq_weights": ("COLUMN", "how often each edge's choice counts, or its survey weight"),
    "node_effects": (["gamma", "fixed"], "give each node a fitness of its own"),
}


def flag_of(keyword: str) -> str:
    """The flag for a Python keyword."""
    return "--" + keyword.replace("_", "-")
