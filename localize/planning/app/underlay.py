"""A picture of a floor, to draw walls over. It is saved beside its site as a PNG with a world file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from scenes._support.errors import InputError
from scenes._support.files import whole_file
from scenes.site.model import Site, load_site

ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
MAX_SIDE_PIXELS = 2000
UNSCALED_WIDTH_M = 30.0


@dataclass(frozen=True, eq=False)
class Underlay:
    """Its lower left corner is the origin."""

    greys: NDArray[np.uint8]  # Rows from the top.
    width_m: float = UNSCALED_WIDTH_M
    is_scaled: bool = False

    @property
    def depth_m(self) -> float:
        return self.width_m * self.greys.shape[0] / self.greys.shape[1]

    def save(self, site_file: Path) -> None:
        picture, world = underlay_files(site_file)
        with whole_file(picture) as draft:
            Image.fromarray(self.greys).save(draft)
        step_m = self.width_m / self.greys.shape[1]
        with whole_file(world) as draft:
            np.savetxt(draft, [step_m, 0.0, 0.0, -step_m, step_m / 2.0, self.depth_m - step_m / 2.0], "%.12g")


def underlay_files(site_file: Path) -> tuple[Path, Path]:
    return site_file.with_suffix(".picture.png"), site_file.with_suffix(".picture.pgw")


def read_underlay(source: Path) -> Underlay | None:
    """The picture that `source` is, or that was saved beside it."""
    if source.suffix.lower() in ENDINGS:
        return Underlay(_greys(source))
    picture, world = underlay_files(source)
    if not (picture.is_file() and world.is_file()):
        return None
    try:
        step_m = float(world.read_text().split()[0])
    except (ValueError, IndexError):
        step_m = np.nan
    if not 0.0 < step_m < np.inf:
        raise InputError(f"{world}: its first line must be the size of a pixel in metres")
    greys = _greys(picture)
    return Underlay(greys, step_m * greys.shape[1], is_scaled=True)


def _greys(path: Path) -> NDArray[np.uint8]:
    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: is not a picture that can be read: {error}") from None
    upright.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
    return np.array(Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("L"))


def load_site_or_picture(source: str, *, aps: Path | None = None, **overrides: Any) -> Site:
    """A picture gives a site that has no walls yet."""
    from scenes import Building, Settings, Storey

    if Path(source).suffix.lower() not in ENDINGS:
        return load_site(source, aps=aps, **overrides)
    if aps:
        raise InputError(f"{aps}: a picture has no frame for APs; add them on the page")
    settings = Settings().updated(**overrides)
    return Site(Building(storeys=(Storey(height_m=settings.ceiling_m),)), (), settings, (Path(source),))
