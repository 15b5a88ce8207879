"""Which radios share a place, as the bands and network names of one AP do.

Two radios are joined when one place for both explains their readings better than two would, given how common
sharing is. Names that differ only in a band or in a digit of a MAC address make it far more likely, and so do
readings that move together.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from scenes._support.arrays import Floats, Ints
from scenes._support.names import name_key

# The prior odds that a radio is with another, shared out over all the others; and those of related names.
# Higher ones joined neighbouring APs in the measured corridors.
SHARING_ODDS = 0.1
OTHER_BAND_ODDS = 0.5
RELATED_ODDS = 10.0
TWIN_SPREAD_DB = 2.2  # One transmitter's network names differ by less. Separate fading gives over 4 dB.
TWIN_SHARE = 0.5  # They are heard together in at least this share of the scans that hear either,
TWIN_SCANS = 3  # and in at least this many.
CORRELATION = 0.6  # Between the errors of one AP's radios, which therefore say little more than one.
_ROUNDS = 3  # Each may double a group.
_BAND = re.compile(r"[\W_]*((2[._,]?4?|5|6)[\W_]?g(hz)?|2[._,]4)$")


def family(name: str) -> str:
    """A name without its band or, for a MAC address, without the digits that vendors vary within an AP."""
    key = name_key(name)
    return key[3:-1] if re.fullmatch(r"(\w\w:){5}\w\w", key) else _BAND.sub("", key)


def twins(powers_dbm: Floats) -> np.ndarray:
    """From (n_scans, n_radios) readings, which pairs of radios read alike throughout."""
    heard = sparse.csr_array(np.isfinite(powers_dbm), dtype=np.float64)
    values = sparse.csr_array(np.nan_to_num(powers_dbm))
    both, sums, squares, products = (
        (first.T @ second).toarray()
        for first, second in ((heard, heard), (values, heard), (values * values, heard), (values, values))
    )
    mean_squares = (squares + squares.T - 2.0 * products) / both.clip(1.0)
    variances = (mean_squares - ((sums - sums.T) / both.clip(1.0)) ** 2) * both / (both - 1.0).clip(1.0)
    either = both.diagonal()[:, None] + both.diagonal() - both
    is_alike = (variances < TWIN_SPREAD_DB**2) & (mean_squares < (2.0 * TWIN_SPREAD_DB) ** 2)
    return is_alike & (both >= TWIN_SCANS) & (both >= TWIN_SHARE * either)


def pooled(scores: Floats, groups: Ints) -> Floats:
    """Each group's log-likelihoods, from those of its radios."""
    sizes = np.bincount(groups)[groups]
    worth = 1.0 / (1.0 + CORRELATION * (sizes - 1))
    return sparse.csr_array((worth, (groups, np.arange(len(groups))))) @ scores


def posterior(log_odds: Floats) -> Floats:
    """Each row as probabilities."""
    chances = np.exp((log_odds - log_odds.max(axis=1, keepdims=True)).astype(np.float32).clip(-30.0))
    return chances / chances.sum(axis=1, keepdims=True)


def group_radios(
    scores: Floats, log_prior: Floats, names: Sequence[str], bands: Ints, are_twins: np.ndarray
) -> Ints:
    """A number for each radio's place, from the radios' (n_radios, n_candidates) log-likelihoods."""
    families = pd.factorize(np.array([family(name) for name in names]))[0]
    odds = np.where(bands[:, None] == bands, SHARING_ODDS, OTHER_BAND_ODDS) / len(names)
    odds[are_twins | (families[:, None] == families)] = RELATED_ODDS
    groups = np.arange(len(names))
    prior = posterior(log_prior[None])
    for _ in range(_ROUNDS):
        chances = posterior(pooled(scores, groups) + log_prior)
        averaging = sparse.csr_array((1.0 / np.bincount(groups)[groups], (groups, np.arange(len(groups)))))
        # The Bayes factor of one place against two, times the prior odds.
        evidence = ((chances / prior) @ chances.T) * (averaging @ (averaging @ odds).T)
        np.fill_diagonal(evidence, 0.0)
        joined = np.arange(len(evidence))
        is_taken = np.zeros(len(evidence), dtype=bool)
        first, second = np.nonzero(np.triu(evidence > 1.0))
        for pair in np.argsort(-evidence[first, second], kind="stable"):
            if not (is_taken[first[pair]] or is_taken[second[pair]]):
                joined[second[pair]] = first[pair]
                is_taken[[first[pair], second[pair]]] = True
        if not is_taken.any():
            break
        groups = pd.factorize(joined[groups])[0]
    return groups
