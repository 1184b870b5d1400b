"""Growth models by name. Each goes wherever a formula goes."""

from netchoice.formula.specs.growth import (
    block_matrix,
    block_model,
    fof_attachment,
    homophily,
    latent_space,
    node_fitness,
    nonparametric_attachment,
    pa_among_fof,
    pa_with_fitness,
    preferential_attachment,
    rp_mixture,
    triadic_closure,
    uniform_attachment,
)
from netchoice.formula.specs.relevance import pa, pa_h, pa_hd, pa_r, pa_rd, pa_rd_family, rand

__all__ = [
    "block_matrix",
    "block_model",
    "fof_attachment",
    "homophily",
    "latent_space",
    "node_fitness",
    "nonparametric_attachment",
    "pa",
    "pa_among_fof",
    "pa_h",
    "pa_hd",
    "pa_r",
    "pa_rd",
    "pa_rd_family",
    "pa_with_fitness",
    "preferential_attachment",
    "rand",
    "rp_mixture",
    "triadic_closure",
    "uniform_attachment",
]
