"""Marginal effects, with the interface of those of statsmodels' discrete models."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.iolib.table import SimpleTable

from netchoice._checks import checked_alpha
from netchoice._types import Array
from netchoice.inference.margins import METHODS
from netchoice.models.markup import Summary


@dataclass(frozen=True, repr=False)
class MarginalEffects:
    """Average marginal effects, with delta-method errors. `get_margeff` makes them.

    Attributes
    ----------
    names : list of str
        The terms.
    margeff, margeff_se, margeff_cov, tvalues, pvalues : ndarray
        As in statsmodels.
    method : str
    note : str
        What was averaged.
    reference : distribution
        That of `tvalues`: normal, or t where the fit uses t for its choosers.
    """

    names: list[str]
    margeff: Array
    margeff_cov: Array
    method: str
    note: str
    reference: stats.rv_continuous

    @property
    def margeff_se(self) -> Array:
        variance = self.margeff_cov.diagonal()
        return np.sqrt(np.where(variance > 0, variance, np.nan))

    @property
    def tvalues(self) -> Array:
        return self.margeff / self.margeff_se

    @property
    def pvalues(self) -> Array:
        return 2 * self.reference.sf(abs(self.tvalues))

    def conf_int(self, alpha: float = 0.05) -> Array:
        """A row for each term, with the ends of its interval."""
        margin = self.reference.isf(checked_alpha(alpha) / 2) * self.margeff_se
        return self.margeff[:, None] + np.outer(margin, [-1, 1])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects by term, under the same headings as in statsmodels."""
        values = [self.margeff, self.margeff_se, self.tvalues, self.pvalues, self.conf_int(alpha)]
        headings = ["Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
        return pd.DataFrame(np.column_stack(values), self.names, [METHODS[self.method], *headings])

    def summary(self, alpha: float = 0.05) -> Summary:
        """The same as a table to print, with ``as_latex`` and ``as_html``."""
        formats = ["#.4g", "#.3g", ".2f", ".3f", "#.4g", "#.4g"]
        cells = [list(map(format, row, formats)) for row in self.summary_frame(alpha).to_numpy()]
        statistic = "z" if self.reference.dist.name == "norm" else "t"
        headings = [METHODS[self.method], "std err", statistic, f"P>|{statistic}|"]
        headings += [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        table = Summary()
        table.tables.append(SimpleTable(cells, headings, self.names, "Average Marginal Effects"))
        table.add_extra_txt(textwrap.wrap(self.note, 78))
        return table

    def __repr__(self) -> str:
        return str(self.summary())
