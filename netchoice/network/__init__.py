"""Read files, check edges and number the nodes."""

from netchoice.network.io.read import read_network
from netchoice.network.temporal import TemporalNetwork
from netchoice.network.timeline import Timeline

__all__ = ["TemporalNetwork", "Timeline", "read_network"]
