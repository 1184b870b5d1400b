"""Growth models by name. Each goes wherever a formula goes."""

from netchoice.utility.specs.relevance import pa, pa_h, pa_hd, pa_r, pa_rd, pa_rd_family, rand

__all__ = ["pa", "pa_h", "pa_hd", "pa_r", "pa_rd", "pa_rd_family", "rand"]
