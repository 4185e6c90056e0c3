"""Zernike polynomials on a circle or an annulus, in Noll's order and normalisation."""

import math

import numpy as np
from numpy.polynomial import legendre

_KINDS = "spherical", "coma", "astigmatism", "trefoil", "tetrafoil", "pentafoil", "hexafoil"
_RANKS = "primary", "secondary", "tertiary", "quaternary"
_LOWEST = {(0, 0): "piston", (1, 1): "tilt x", (1, -1): "tilt y", (2, 0): "defocus"}


def orders(term: int) -> tuple[int, int]:
    """Return the orders n and m of Noll's term, counted from 1. A sine has a negative m."""
    n = (math.isqrt(8 * term - 7) - 1) // 2
    place = term - n * (n + 1) // 2
    m = place - (place + n) % 2
    return n, -m if term % 2 else m


def term_name(term: int) -> str:
    """Return the usual name of Noll's term, such as "primary coma x", or else its orders."""
    n, m = orders(term)
    if (n, m) in _LOWEST:
        return _LOWEST[n, m]
    rank = (n - abs(m)) // 2 - {0: 2, 1: 1}.get(abs(m), 0)
    if abs(m) >= len(_KINDS) or rank >= len(_RANKS):
        return f"Z({n}, {m})"
    cosine, sine = {0: ("", ""), 2: (" 0", " 45")}.get(abs(m), (" x", " y"))
    return f"{_RANKS[rank]} {_KINDS[abs(m)]}{cosine if m > 0 else sine}"


def zernike_terms(count: int, x: np.ndarray, y: np.ndarray, obscuration: float = 0.0) -> np.ndarray:
    """Evaluate the first terms, each of which has an RMS of 1 over the pupil.

    Parameters
    ----------
    count : int
        The number of terms.
    x, y : arrays that broadcast together
        Places in radii from the centre. Those outside the pupil get the polynomials' values too.
    obscuration : float
        The inner radius over the outer, from 0 to under 1.

    Returns
    -------
    (count, ...) float64 array
        Noll's term j is at index j - 1.

    References
    ----------
    R. J. Noll, "Zernike polynomials and atmospheric turbulence", JOSA 66, 207 (1976).
    V. N. Mahajan, "Zernike annular polynomials for imaging systems with annular pupils", JOSA 71,
    75 (1981).
    """
    z, degree, hole = x + 1j * y, orders(count)[0], obscuration**2
    # Over the pupil's area, r^2 is evenly spread; it is scaled here to span -1 to 1.
    nodes, weights = legendre.leggauss(degree + 1)
    squared = hole + (1 - hole) * (nodes + 1) / 2
    at_nodes = legendre.legvander(nodes, degree // 2)
    here = legendre.legvander(2 * (np.abs(z) ** 2 - hole) / (1 - hole) - 1, degree // 2)
    waves = []
    for m in range(degree + 1):
        size = (degree - m) // 2 + 1
        products = (at_nodes.T * weights / 2 * squared**m @ at_nodes)[:size, :size]
        # Cholesky's factor does what Gram and Schmidt do, which is how Mahajan defines them.
        radial = here[..., :size] @ np.linalg.inv(np.linalg.cholesky(products)).T
        waves.append(radial * (z**m)[..., None] * (math.sqrt(2) if m else 1))
    pairs = map(orders, range(1, count + 1))
    picked = ((waves[abs(m)][..., (n - abs(m)) // 2], m) for n, m in pairs)
    return np.stack([wave.imag if m < 0 else wave.real for wave, m in picked])
