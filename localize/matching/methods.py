"""Methods by name, for commands and studies."""

from collections.abc import Sequence
from typing import Any

from localize.matching.estimator import Estimator, parse_features
from localize.matching.locator import Locator
from localize.matching.nearest import NearestFingerprint
from localize.scans.table import POWERS
from scenes._support.errors import InputError, unknown
from scenes._support.names import name_key

METHODS = ("posterior", "nearest", "power", "delay", "hybrid")
HYBRID_V = 0.25


def new_method(
    name: str = "posterior",
    *,
    use: str | Sequence[str] | None = None,
    threads: int | None = None,
    **options: Any,
) -> Estimator:
    """`options` are those of `NearestFingerprint`; None leaves the default."""
    method, features = name_key(name), parse_features(use)
    given = {key: value for key, value in options.items() if value is not None}
    if method not in METHODS:
        raise unknown("method", name, METHODS)
    if method == "posterior":
        if given:
            raise InputError(
                f"{next(iter(given))} is for the methods {', '.join(METHODS[1:])}; name one as the method"
            )
        return Locator(use=features, threads=threads)
    if method != "nearest":
        powers = [feature for feature in features if feature in POWERS] or ["rssi"]
        delays = [feature for feature in features if feature not in POWERS] or ["delay"]
        chosen = {"power": powers, "delay": delays, "hybrid": powers + delays}[method]
        if features and not set(features) & set(chosen):
            raise InputError(
                f"the {method} method cannot use {features[0]}; the nearest method takes any feature"
            )
        features = tuple(chosen)
    if method == "hybrid":
        given.setdefault("v", HYBRID_V)
    return NearestFingerprint(use=features, threads=threads, **given)
