"""The sums over choice sets, and functions of them: arrays in, arrays out."""
