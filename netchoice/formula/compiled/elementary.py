"""The exponential and the log in plain arithmetic, so that loops over them are vectorised.

They are right to a few units in the last place, and treat 0, infinity and NaN as numpy does.
"""

import math

import numpy as np

from netchoice._kernel import exact_kernel

#: The log of 2 in two parts. The first is so short that its whole multiples are exact.
LOG_2_HIGH, LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10

#: Adding this rounds a float to a whole number, which then stands in the last bits of the sum.
ROUNDER = 1.5 * 2.0**52

#: Taylor's series of exp(r) for |r| < 0.35, and that of (2 atanh(s) - 2 s) / s**3 in s**2 for
#: |s| < 0.18. What they leave out is below 1e-15 of the result.
EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13))
LOG_SERIES = tuple(2 / n for n in range(3, 19, 2))


@exact_kernel
def _cubic(x: float, series: tuple[float, ...], first: int) -> float:
    """Four terms of a series. Fewer steps wait for each other than in Horner's order."""
    return (
        series[first] + x * series[first + 1] + x * x * (series[first + 2] + x * series[first + 3])
    )


@exact_kernel
def _power_of_2(rounded: float) -> float:
    """2 to the whole number that has been added to `ROUNDER`."""
    bits = (np.float64(rounded).view(np.uint64) + np.uint64(1023)) << np.uint64(52)
    return np.uint64(bits).view(np.float64)


@exact_kernel
def exp(x: float) -> float:
    """exp(x) = 2**n exp(r), with r small."""
    x = -750.0 if x < -750.0 else x
    x = 750.0 if x > 750.0 else x
    n = (x * (1 / math.log(2)) + ROUNDER) - ROUNDER
    r = x - n * LOG_2_HIGH - n * LOG_2_LOW
    fourth = (r * r) * (r * r)
    rest = _cubic(r, EXP_SERIES, 4) + fourth * (_cubic(r, EXP_SERIES, 8) + fourth * EXP_SERIES[12])
    series = _cubic(r, EXP_SERIES, 0) + fourth * rest
    # In two factors, since 2**n itself may lie beyond the floats.
    half = 0.5 * n + ROUNDER
    return series * _power_of_2(half) * _power_of_2(n - (half - ROUNDER) + ROUNDER)


@exact_kernel
def log(x: float, less_1: float) -> float:
    """log(x) = n log(2) + log(m), with m near 1. `less_1` is x - 1, which may have more digits."""
    tiny = x < 1e-300
    bits = np.float64(x * 2.0**64 if tiny else x).view(np.uint64)
    # The exponent of x times the root of 2, which leaves m between that root and its inverse.
    exponent = (bits + np.uint64(0x00095F619980C433)) >> np.uint64(52)
    m = np.uint64(bits - ((exponent - np.uint64(1023)) << np.uint64(52))).view(np.float64)
    n = np.uint64(exponent | np.uint64(0x4330000000000000)).view(np.float64) - (2.0**52 + 1023)
    f = less_1 if n == 0.0 else m - 1.0
    n = n - 64.0 if tiny else n
    s = f / (2.0 + f)
    z = s * s
    series = _cubic(z, LOG_SERIES, 0) + (z * z) * (z * z) * _cubic(z, LOG_SERIES, 4)
    result = n * math.log(2) + (f - s * (f - z * series))
    unusual = -np.inf if x == 0.0 else x if x > 0.0 else np.nan
    return result if (x > 0.0) & (x < np.inf) else unusual
