"""Formats, and where a table goes."""

import argparse
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from netchoice._files import write_whole
from netchoice.cli.options import NETWORK_OPTIONS
from netchoice.models.markup import spreadsheet_text
from netchoice.models.results import ChoiceResults

SUFFIXES = {".csv": "csv", ".json": "json", ".tex": "latex"}


def format_of(args: argparse.Namespace) -> str:
    """The format that was asked for, or that the name of the output implies."""
    return args.format or SUFFIXES.get(args.output.suffix.lower() if args.output else "", "text")


def coefficients(fit: ChoiceResults) -> pd.DataFrame:
    """A tidy table, with a row for each term."""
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
    table = pd.DataFrame(columns)
    # A smooth has no single estimate, but a reader must see that it is in the model.
    for name, test in fit.smooth_tests.iterrows():
        table.loc[name, ["statistic", "p_value", "status"]] = (
            test["statistic"],
            test["pvalue"],
            "smooth",
        )
    return table.rename_axis("term").reset_index()


def as_csv(table: pd.DataFrame) -> str:
    """CSV in which no text is a spreadsheet formula."""
    safe = table.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    return safe.to_csv(index=False, lineterminator="\n")


def as_json(record: Mapping[str, object]) -> str:
    """Strict JSON: a number that is not finite is null."""

    def plain(value: object) -> object:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item) for item in value]
        value = value.item() if hasattr(value, "item") else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(record), indent=2, allow_nan=False) + "\n"


def check_output(args: argparse.Namespace) -> None:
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
    # A layer may be a condition instead.
    layers = [
        edges
        for _, edges in getattr(args, "layers", [])
        if os.path.exists(os.path.expanduser(edges))
    ]
    for given in filter(None, [*map(vars(args).get, ["edges", *files]), *layers]):
        if path.samefile(Path(given).expanduser()):
            raise ValueError(f"--output would overwrite the input {given}. Choose another file.")


def write(text: str, output: Path | None) -> None:
    """Print `text`, or put it whole in the file `output`."""
    if output is None:
        print(text, end="", flush=True)
    else:
        write_whole(output.expanduser(), text.encode())
