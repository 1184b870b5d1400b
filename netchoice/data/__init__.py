"""The choices of a network, a frame or a folder, in parts, here or on a cluster."""
