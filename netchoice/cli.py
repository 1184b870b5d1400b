"""The ``netchoice`` command: arguments in, table out."""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import shlex
import shutil
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
from statsmodels.iolib.table import SimpleTable, default_txt_fmt
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from netchoice._parallel import progress
from netchoice.analysis.compare import compare
from netchoice.choices.table import build_choices
from netchoice.features.catalogue import Catalogue
from netchoice.models.base import BoundaryWarning
from netchoice.models.conditional_logit import ConditionalLogit
from netchoice.models.markup import Summary, spreadsheet_text
from netchoice.models.summary import notes
from netchoice.network import TemporalNetwork, read_network
from netchoice.network.columns import match_column
from netchoice.network.events import CHOICES
from netchoice.utility.process import Process
from netchoice.utility.specs.relevance import DECAYS, pa_rd_family

FAILED, BAD_USAGE, DOUBTFUL, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141

SUFFIXES = {".csv": "csv", ".json": "json", ".tex": "latex"}

#: A flag is its keyword with hyphens. Each entry has a placeholder or choices, and the help.
Options = dict[str, tuple[str | list[str], str]]

NETWORK_OPTIONS: Options = {
    "source": ("COLUMN", "who chose; a file without a header has columns 0, 1, 2, ..."),
    "target": ("COLUMN", "who was chosen"),
    "time": ("COLUMN", "when"),
    "nodes": ("FILE", "attributes of the nodes, with their ids in the first column"),
    "source_nodes": ("FILE", "the same for the choosers of a bipartite network"),
    "arrival": ("COLUMN", "the node column that says from when a node is a candidate"),
    "departure": ("COLUMN", "the node column that says from when it no longer is"),
    "end": ("COLUMN", "the edge column that says from when an edge is gone"),
    "pairs": ("FILE", "covariates of pairs: source, target and columns of numbers"),
    "changes": ("FILE", "new values of the nodes' attributes: node, time and their columns"),
    "source_changes": ("FILE", "the same for the choosers of a bipartite network"),
    "chooser": (["source", "newer"], "which end of an undirected edge chose"),
    "ties": (["simultaneous", "ordered"], "equal times happen at once (default) or row by row"),
    "time_unit": ("UNIT", "of age, if times are dates: hours, years, 30D, ... (default: days)"),
    "date_format": ("FORMAT", "such as %%d/%%m/%%Y, or unix, or number"),
    "sep": ("CHARACTER", "the separator of the edge file (default: from the file)"),
    "decimal": ("MARK", "a point or a comma (default: from the file)"),
    "encoding": ("NAME", "of the text files (default: UTF-8)"),
}

#: Flags without a value: the keyword that each sets, to what, and the help.
NETWORK_SWITCHES = {
    "--no-source": ("source", None, "links come from outside the network"),
    "--no-time": ("time", None, "an edge takes its source's arrival"),
    "--no-arrival": ("arrival", None, "ignore the node column called arrival"),
    "--undirected": ("directed", False, "edges have no direction; see --chooser and --choice"),
    "--bipartite": ("bipartite", True, "sources and targets have separate ids"),
    "--repeats": ("repeats", True, "count every edge of a pair, not only the earliest"),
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
    "freq_weights": ("COLUMN", "how often each edge's choice counts"),
    "node_effects": (["gamma", "fixed"], "give each node a fitness of its own"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, or the arguments of the process, and return its exit status."""
    args = make_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_: _say("warning", in_flags(str(message)))
            _check_output(args)
            text, status = args.run(args)
            _write(text, args.output)
        return status
    except KeyboardInterrupt:
        _say("error", "Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        # Or Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _say("error", "The pipe was closed before the whole table was written.")
        return PIPE_CLOSED
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        _say("error", "Out of memory. Narrow --start and --stop, or lower NETCHOICE_CACHE_MB.")
    except (ValueError, ImportError) as error:
        _say("error", in_flags(str(error)))
    return FAILED


# Arguments


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say("error", f"{message}. See '{self.prog} --help'.")
        sys.exit(BAD_USAGE)


def make_parser() -> argparse.ArgumentParser:
    """The parser of all subcommands."""
    parser = _Parser(prog="netchoice", description="Estimate why a network grew the way it did.")
    parser.add_argument("--version", action="version", version=f"netchoice {version('netchoice')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    fit = _add_command(commands, "fit", _fit, "fit a conditional logit to a file of dated edges")
    fit.add_argument(
        "formula",
        metavar="FORMULA",
        help="such as 'log_degree + has_degree + fof + reciprocal'; it is run as Python code",
    )
    several = _add_command(commands, "compare", _compare, "weigh several models of the same edges")
    several.usage = "%(prog)s EDGES [MODEL ...] [options]"
    several.add_argument(
        "models",
        nargs="*",
        metavar="MODEL",
        help=f"a formula, or one of {', '.join(pa_rd_family())} (default: those six)",
    )
    several.add_argument(
        "--decay", choices=list(DECAYS), default="stretched", help="of PA-HD and PA-RD"
    )
    several.add_argument(
        "--penalty", type=float, default=0.0, metavar="OMEGA", help="the age penalty of PA-RD"
    )
    return parser


def _add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], tuple[str, int]], purpose: str
) -> argparse.ArgumentParser:
    """A subcommand that fits models to a network. `run` returns its output and exit status."""
    description = purpose.capitalize() + "."
    parser = commands.add_parser(name, help=purpose, description=description, allow_abbrev=False)
    parser.usage = "%(prog)s EDGES FORMULA [options]"
    parser.set_defaults(run=run)
    parser.add_argument("edges", metavar="EDGES", help="a SNAP, KONECT, CSV, TSV or Parquet file")

    # An option that was not given stays out of the call, so the defaults are the library's.
    group = parser.add_argument_group("the network", argument_default=argparse.SUPPRESS)
    _add_options(group, NETWORK_OPTIONS)
    group.add_argument(
        "--split",
        nargs=2,
        action="append",
        metavar=("COLUMN", "SEPARATOR"),
        help="a node column that holds lists, as in --split authors ';'",
    )
    for flag, (keyword, value, text) in NETWORK_SWITCHES.items():
        group.add_argument(flag, dest=keyword, action="store_const", const=value, help=text)

    group = parser.add_argument_group("the model")
    _add_options(group, MODEL_OPTIONS)
    group.add_argument(
        "--cluster",
        action="append",
        default=[],
        metavar="COLUMN",
        help="cluster the errors by source, target or another column; twice for two ways",
    )
    group.add_argument(
        "--negatives",
        type=int,
        metavar="N",
        help="sample N other candidates for each choice, which can move the estimates "
        "(default: whole choice sets)",
    )
    group.add_argument("--seed", type=int, metavar="N", help="of that sample (default: 0)")
    group.add_argument("--dense", action="store_true", help="visit every candidate, as a check")
    group.add_argument("--maxiter", type=int, default=200, metavar="N", help="default: 200 steps")

    group = parser.add_argument_group("the output")
    group.add_argument(
        "--format",
        choices=["text", "csv", "json", "latex"],
        help="default: by the suffix of --output, or else text",
    )
    group.add_argument("--output", type=Path, metavar="FILE", help="write the table to this file")
    return parser


def _add_options(group: Any, options: Options) -> None:
    for keyword, (value, text) in options.items():
        shape = {"metavar": value} if isinstance(value, str) else {"choices": value}
        group.add_argument(_flag(keyword), help=text, **shape)


def _flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


# From arguments to a fit


def _fit(args: argparse.Namespace) -> tuple[str, int]:
    network = _network(args)
    fit = _fitted(args.formula, network, args)
    status = DOUBTFUL if fit.problems else 0
    form = _format(args)
    if form == "json":
        return _json(_record(fit, network, args)), status
    if form == "csv":
        # A tidy table has no place for notes, and the problems have been warnings already.
        for note in notes(fit._results)[len(fit.problems) :]:
            _say("note", in_flags(note))
        return _csv(_coefficients(fit)), status
    return (fit.summary().as_latex() if form == "latex" else str(fit.summary())) + "\n", status


def _compare(args: argparse.Namespace) -> tuple[str, int]:
    family = pa_rd_family(args.decay, penalty=args.penalty)
    models = {name: family.get(name.strip().upper(), name) for name in args.models or family}
    network, fits = _network(args), {}
    # A typo in the last formula should not wait for all the other fits.
    for spec in models.values():
        Process.of(spec).bind(Catalogue(network).names, {})
    for name, spec in progress(models.items(), "Models"):
        with warnings.catch_warnings():
            # They are said below, with the name of their model.
            warnings.simplefilter("ignore", BoundaryWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            fits[name] = _fitted(spec, network, args)
        fits[name].remove_data()
        for problem in fits[name].problems:
            _say("warning", f"{name}: {in_flags(problem)}")
        for note in fits[name].solution.notes:
            _say("note", f"{name}: {in_flags(note)}")
    table = compare(fits, estimates=True).rename_axis("model")
    status, form = DOUBTFUL if any(fit.problems for fit in fits.values()) else 0, _format(args)
    if form == "json":
        records = {name: _record(fit, network, args) for name, fit in fits.items()}
        rows = table.loc[:, :"log_weight"].reset_index().to_dict("records")
        return _json({"comparison": rows, "fits": records}), status
    first = next(iter(fits.values()))
    left_out = "; ".join(f"{reason}: {count:,}" for reason, count in first.dropped.items())
    _say("note", f"Choices: {first.nobs:,}. Dropped or not modelled: {left_out or 'none'}.")
    if sampling := first.model.facts.sampling:
        _say("note", f"Choice sets were sampled ({sampling}), so these are not the exact figures.")
    if form == "csv":
        return _csv(table.reset_index()), status
    digits = dict.fromkeys(["llf", "aic", "aicc", "bic", "log_weight"], ".1f") | {"k": ".0f"}
    cells = [
        [
            "" if pd.isna(value) else f"{value:{digits.get(name, '.4g')}}"
            for name, value in row.items()
        ]
        for _, row in table.iterrows()
    ]
    text = Summary()
    text.tables.append(
        SimpleTable(cells, list(table.columns), list(table.index), txt_fmt=default_txt_fmt)
    )
    return (text.as_latex() if form == "latex" else str(text)) + "\n", status


def _network(args: argparse.Namespace) -> TemporalNetwork:
    keywords = {*NETWORK_OPTIONS, *(keyword for keyword, _, _ in NETWORK_SWITCHES.values())}
    options = {keyword: value for keyword, value in vars(args).items() if keyword in keywords}
    network = read_network(args.edges, split=dict(getattr(args, "split", [])), **options)
    for note in network.notes:
        _say("note", in_flags(note))
    return network.for_choice(args.choice or "target")


def _fitted(formula: Any, network: TemporalNetwork, args: argparse.Namespace) -> Any:
    def column(name: str) -> Any:
        """Column 2 of a file without a header is called 2, not "2"."""
        found = match_column(network.edges, name)
        return name if found is None else found

    clusters = [column(name) for name in args.cluster]
    if len(clusters) > 2:
        raise ValueError("Errors can be clustered one way or two: give --cluster at most twice.")
    weights = None if args.freq_weights is None else column(args.freq_weights)
    window = {"among": args.among, "start": args.start, "stop": args.stop}
    options = {"node_effects": args.node_effects, "eval_env": -1}
    if args.negatives is None:
        if args.seed is not None:
            raise ValueError("--seed needs --negatives: a fit of whole choice sets draws nothing.")
        model = ConditionalLogit.from_network(
            formula, network, freq_weights=weights, dense=args.dense, **window, **options
        )
    else:
        if args.dense:
            raise ValueError("--dense visits every candidate and --negatives a few: give one.")
        if _seed(args) < 0:
            raise ValueError(f"--seed must be 0 or more, not {args.seed}.")
        features = Process.of(formula).bind(Catalogue(network).names, {}).columns
        features += [c for c in (*clusters, weights) if c is not None and c not in network.edges]
        table = build_choices(
            network, features, negatives=args.negatives, seed=_seed(args), **window
        )
        clusters = [_of_chosen(name, table, network) for name in clusters]
        weights = None if weights is None else _of_chosen(weights, table, network)
        model = ConditionalLogit.from_formula(formula, table, freq_weights=weights, **options)
    if clusters:
        return model.fit(maxiter=args.maxiter, cov_type="cluster", cov_kwds={"groups": clusters})
    return model.fit(maxiter=args.maxiter)


def _seed(args: argparse.Namespace) -> int:
    return args.seed or 0


def _of_chosen(name: Any, table: pd.DataFrame, network: TemporalNetwork) -> pd.Series:
    """For each row, the value of its choice's edge: what a name means to `from_network`."""
    if name in network.edges:
        by_choice = network.edges[name][network.timeline.is_choice].reset_index(drop=True)
    else:
        by_choice = table[table["chosen"] == 1].set_index("choice")[name]
    return by_choice.loc[table["choice"]].set_axis(table.index)


# Output


def _format(args: argparse.Namespace) -> str:
    return args.format or SUFFIXES.get(args.output.suffix.lower() if args.output else "", "text")


def _coefficients(fit: Any) -> pd.DataFrame:
    interval = fit.conf_int()
    columns = {
        "estimate": fit.params,
        "std_error": fit.bse,
        "statistic": fit.tvalues,
        "p_value": fit.pvalues,
        "conf_low": interval[0],
        "conf_high": interval[1],
        "status": fit.status,
    }
    return pd.DataFrame(columns).rename_axis("term").reset_index()


def _record(fit: Any, network: TemporalNetwork, args: argparse.Namespace) -> dict[str, Any]:
    facts = ["nobs", "n_candidates", "df_model", "llf", "llnull", "aic", "aicc", "bic"]
    record = {
        "version": version("netchoice"),
        "formula": fit.model.formula,
        "coefficients": _coefficients(fit).to_dict("records"),
        **{name: getattr(fit, name) for name in [*facts, "converged", "cov_type", "dropped"]},
        "negatives": args.negatives,
        "seed": None if args.negatives is None else _seed(args),
        "notes": notes(fit._results) + network.notes,
    }
    if fit.node_effects is not None:
        # Ids go as text, because many readers of JSON round integers above 2**53.
        effects = fit.node_effects.rename(index=str).rename_axis("node").reset_index()
        record["node_effects"] = effects.to_dict("records")
    return record


def _csv(table: pd.DataFrame) -> str:
    safe = table.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    return safe.to_csv(index=False, lineterminator="\n")


def _json(record: dict[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item) for item in value]
        value = value.item() if hasattr(value, "item") else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(record), indent=2, allow_nan=False) + "\n"


def _check_output(args: argparse.Namespace) -> None:
    """Refuse a place that the table cannot go to, before any time is spent on the fit."""
    if args.output is None:
        return
    path = args.output.expanduser()
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not path.exists():
        return
    if not path.is_file():
        raise ValueError(f"Cannot write {path}: --output must name a regular file.")
    files = [keyword for keyword, (value, _) in NETWORK_OPTIONS.items() if value == "FILE"]
    for given in filter(None, map(vars(args).get, ["edges", *files])):
        if path.samefile(Path(given).expanduser()):
            raise ValueError(f"--output would overwrite the input {given}. Choose another file.")


def _write(text: str, output: Path | None) -> None:
    if output is None:
        print(text, end="", flush=True)
        return
    path = output.expanduser().resolve()
    draft = path.with_name(f".netchoice-{os.getpid()}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(text)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output)) from None
    finally:
        draft.unlink(missing_ok=True)


# Messages

_KEYWORD = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""  # the user's own text, which stays as it is
    r"|(?<![\w./])(?P<keyword>[a-z_]+)=(?P<value>'[^']*'|True|False|None|\{'[^']*': '[^']*'\})?"
    r"|(?P<call>build_choices|(?:ConditionalLogit\.)?from_network)"
)


def in_flags(message: str) -> str:
    """A message of the library, with flags in the place of its Python keywords."""
    switches = {(key, str(value)): flag for flag, (key, value, _) in NETWORK_SWITCHES.items()}
    flagged = {*NETWORK_OPTIONS, *MODEL_OPTIONS, "split", "negatives", "maxiter", "dense"}

    def reworded(match: re.Match[str]) -> str:
        keyword, value = match["keyword"], match["value"] or ""
        if match["call"]:
            return "--negatives" if match["call"] == "build_choices" else "a run without sampling"
        if (keyword, value) in switches:
            return switches[keyword, value]
        if keyword in flagged:
            words = map(shlex.quote, re.findall("'([^']*)'", value))
            return " ".join([_flag(keyword), *words])
        if keyword in ("missing", "max_rows", "n_choices"):
            return f"Python's {match[0]}"
        return match[0]

    return _KEYWORD.sub(reworded, message)


def _say(kind: str, message: str) -> None:
    print(f"netchoice: {kind}: {' '.join(message.splitlines())}", file=sys.stderr)
