"""Grow networks from models."""

from netchoice.simulate.generators import pa_rd, rp_model
from netchoice.simulate.growth import grow

__all__ = ["grow", "pa_rd", "rp_model"]
