"""What every method shares: scikit-learn's shape, the choice of features, and the table of fixes.

A method subclasses `Estimator` and fills in `_locate`. Fitting only stores the map as `Fingerprints`; what a
method derives from it is made on first use, since it depends on the features that the scans turn out to have.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from localize.matching.fingerprints import Fingerprints
from localize.scans.profiles import profile_taps
from localize.scans.table import (
    FEATURES,
    Scans,
    as_table,
    column_feature,
    has_arrival_times,
    reading_columns,
    true_positions_m,
)
from scenes._support.arrays import Floats
from scenes._support.errors import InputError, unknown
from scenes._support.machine import cores
from scenes._support.names import name_key
from scenes.geo.projection import to_lonlat
from scenes.radio.features import PDP, READINGS, TDOA

if TYPE_CHECKING:
    import xarray as xr

    from scenes._support.progress import Progress

FIXED = "ok"
NOTHING_HEARD = "no fix: no AP of the map was heard"
MAX_BLOCK_SCANS = 256  # Enough to hide the cost of a call, and few enough to share among threads.
DEFAULT_FEATURES = READINGS


@dataclass(kw_only=True)
class Estimator(ABC):
    """`use` names the features, as in "rssi,tdoa"; by default, all that the map and the scans share."""

    use: str | Sequence[str] | None = None
    threads: int | None = None
    takes_pdp: ClassVar[bool] = False

    def fit(self, source: "xr.Dataset | Fingerprints | Scans", positions_m: ArrayLike | None = None) -> Self:
        """Take a radio map, `Fingerprints`, or scans at known positions."""
        if isinstance(source, Fingerprints):
            self.fingerprints_ = source
        elif hasattr(source, "data_vars"):
            self.fingerprints_ = Fingerprints.from_map(source)  # type: ignore[arg-type]
        else:
            self.fingerprints_ = Fingerprints.from_scans(as_table(source), positions_m)
        self._prepared: dict[str, Any] = {}
        return self

    def locate(self, scans: Scans, progress: "Progress | None" = None) -> pd.DataFrame:
        """One row per scan: `x_est`, `y_est`, `floor_est`, `radius_m` and `status`; NaN without a fix."""
        table = as_table(scans)
        return self._finished(self._locate(table, self.features(table), progress).set_axis(table.index))

    def locate_live(self, scans: pd.DataFrame) -> pd.DataFrame:
        """As `locate`, but with the `live_features`, and so for scans that may hear nothing at all."""
        return self._finished(self._locate(scans, self.live_features(), None))

    def live_features(self) -> tuple[str, ...]:
        """Those of `use`, or else all that a receiver may report: a live scan lists only what it heard."""
        self._check_fitted()
        mapped = self.fingerprints_.values
        wanted = self._wanted()
        for feature in wanted:
            if column_feature(feature) not in mapped:
                raise InputError(f"cannot use {feature}: the map has only {', '.join(mapped)}")
        return wanted or tuple(
            [name for name in DEFAULT_FEATURES if column_feature(name) in mapped] or mapped
        )

    def assumptions(self, scans: pd.DataFrame) -> list[str]:
        """What `locate` would have to assume about these scans."""
        return []

    def _finished(self, fixes: pd.DataFrame) -> pd.DataFrame:
        if not (is_fixed := (fixes["status"] == FIXED).to_numpy()).all():
            fixes.loc[~is_fixed, fixes.columns.difference(["status", "coasted", "jumped"])] = np.nan
        if crs := self.fingerprints_.crs:
            fixes["lon_est"], fixes["lat_est"] = to_lonlat(crs, fixes["x_est"], fixes["y_est"])
        fixes["floor_est"] = fixes["floor_est"].astype("Int64")
        return fixes

    def predict(self, scans: Scans) -> Floats:
        """The (n, 2) positions; NaN without a fix."""
        return self.locate(scans)[["x_est", "y_est"]].to_numpy()

    def score(self, scans: Scans, positions_m: ArrayLike | None = None) -> float:
        """Minus the mean error, so that higher is better.

        A scan without a fix counts with the error of a blind guess: its mean distance from the map's nodes.
        """
        truth_m = true_positions_m(as_table(scans)) if positions_m is None else np.asarray(positions_m)
        errors_m = np.hypot(*(self.predict(scans) - truth_m).T)
        guesses_m = self.fingerprints_.positions_m[:: len(self.fingerprints_) // 1000 + 1]
        for row in np.flatnonzero(np.isnan(errors_m)):
            errors_m[row] = np.hypot(*(guesses_m - truth_m[row]).T).mean()
        return -float(np.nanmean(errors_m))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if strangers := params.keys() - self.get_params().keys():
            raise unknown("parameter", strangers.pop(), self.get_params())
        vars(self).update(vars(replace(self, **params)))  # A new one checks the values.
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(
            "regressor", TargetTags(required=False, multi_output=True), input_tags=InputTags(allow_nan=True)
        )

    def _check_fitted(self) -> None:
        if not hasattr(self, "fingerprints_"):
            raise InputError("call fit with a radio map first")

    def features(self, scans: pd.DataFrame) -> tuple[str, ...]:
        """The features of one number per AP that would be used for these scans. See also `uses_pdp`."""
        self._check_fitted()
        wanted = self._wanted()
        if PDP in parse_features(self.use) and not self.uses_pdp(scans):
            raise InputError(f"cannot use pdp: no column such as pdp:{self.fingerprints_.aps[0]}:0")
        aps = self.fingerprints_.aps
        mapped = self.fingerprints_.values
        keys = {name_key(name) for name in aps}
        scanned = {feature: list(reading_columns(scans, feature)) for feature in FEATURES}
        shared = [name for name in FEATURES if keys & set(map(name_key, scanned[name]))]
        if self.uses_pdp(scans) and not (wanted or (shared and not self.use)):
            return (next(iter(mapped)),)  # Profiles alone are matched, and this stays empty.
        if not shared:
            names = list(dict.fromkeys(name for names in scanned.values() for name in names))
            own = f"its APs are {_some(names)}" if names else f"it has no column such as rssi:{aps[0]}"
            raise InputError(f"shares no AP with the map: {own}, and the map's are {_some(aps)}")
        if {"range", TDOA} <= set(wanted) and not has_arrival_times(scans):
            raise InputError("range and tdoa read the same columns; use one of them")
        for feature in wanted:
            if column_feature(feature) not in mapped:
                raise InputError(f"cannot use {feature}: the map has only {', '.join(mapped)}")
            if feature not in shared:
                raise InputError(f"cannot use {feature}: no column such as {feature}:{aps[0]}")
        usable = [name for name in shared if column_feature(name) in mapped]
        if not has_arrival_times(scans):
            usable = [name for name in usable if name != TDOA]
        if not usable:
            raise InputError(f"has {shared[0]}, but the map has only {', '.join(mapped)}")
        return wanted or tuple([name for name in usable if name in DEFAULT_FEATURES] or usable)

    def uses_pdp(self, scans: pd.DataFrame) -> bool:
        """Whether these scans' delay profiles would be matched."""
        is_wanted = PDP in (parse_features(self.use) or (PDP,))
        if not (self.takes_pdp and self.fingerprints_.delay_profiles and is_wanted):
            return False
        return not set(map(name_key, profile_taps(scans))).isdisjoint(map(name_key, self.fingerprints_.aps))

    def _wanted(self) -> tuple[str, ...]:
        """The features that `use` names, but for `pdp`."""
        wanted = parse_features(self.use)
        if PDP in wanted and not self.takes_pdp:
            raise InputError("cannot use pdp: only the default method, posterior, matches delay profiles")
        if PDP in wanted and not self.fingerprints_.delay_profiles:
            raise InputError(
                "cannot use pdp: the map has none; trace it as in --profile uwb,features=range+pdp"
            )
        return tuple(name for name in wanted if name != PDP)

    def _once(self, features: tuple[str, ...], prepare: Callable[[], Any]) -> Any:
        """What `prepare` returns, kept until the map, the features or the parameters change."""
        key = repr((features, self.get_params()))
        if key not in self._prepared:
            self._prepared = {key: prepare()}
        return self._prepared[key]

    def _each_block(
        self, work: Callable[[slice], None], count: int, size: int, progress: "Progress | None"
    ) -> None:
        size = min(max(size, 1), MAX_BLOCK_SCANS)
        blocks = [slice(start, start + size) for start in range(0, count, size)]
        pool = ThreadPoolExecutor(self.threads or cores())
        try:
            for done, _ in enumerate(pool.map(work, blocks) if len(blocks) > 1 else map(work, blocks), 1):
                if progress:
                    progress(done, len(blocks))
        finally:
            pool.shutdown(cancel_futures=True)

    @abstractmethod
    def _locate(
        self, scans: pd.DataFrame, features: tuple[str, ...], progress: "Progress | None"
    ) -> pd.DataFrame: ...


def parse_features(use: str | Sequence[str] | None) -> tuple[str, ...]:
    names = use.split(",") if isinstance(use, str) else use or ()
    features = tuple(dict.fromkeys(name_key(name).replace("-", "_") for name in names if name.strip()))
    for feature in features:
        if feature not in (*FEATURES, PDP):
            raise unknown("feature", feature, (*FEATURES, PDP))
    return features


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
