"""A picture of a floor, or a page of a PDF, to draw walls over.

It is kept in greys, so that the map's colours stay true over it. It is saved beside its site as a PNG with a
world file, whose first line is the size of a pixel in metres.
"""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from scenes._support.errors import InputError, about, parsing
from scenes._support.files import whole_file
from scenes.site.model import Site, load_site

ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pdf")
MAX_SIDE_PIXELS = 4000  # 5 cm a pixel on a floor of 200 m. A larger picture makes panning jerky.
UNSCALED_WIDTH_M = 30.0  # Any width would do until the scale is set.


@dataclass(frozen=True, eq=False)
class Underlay:
    """Its lower left corner is the origin."""

    png: bytes
    pixels: tuple[int, int]  # Across and down.
    width_m: float = UNSCALED_WIDTH_M
    is_scaled: bool = False
    page: int = 1
    pages: int = 1  # Of the PDF that it came from.

    @property
    def depth_m(self) -> float:
        return self.width_m * self.pixels[1] / self.pixels[0]

    def save(self, site_file: Path) -> None:
        picture, world = underlay_files(site_file)
        with whole_file(picture) as draft:
            draft.write_bytes(self.png)
        step_m = self.width_m / self.pixels[0]
        with whole_file(world) as draft:
            np.savetxt(draft, [step_m, 0.0, 0.0, -step_m, step_m / 2.0, self.depth_m - step_m / 2.0], "%.12g")


def underlay_files(site_file: Path) -> tuple[Path, Path]:
    return site_file.with_suffix(".picture.png"), site_file.with_suffix(".picture.pgw")


def read_underlay(source: Path, page: int = 1) -> Underlay | None:
    """The picture that `source` is, or that was saved beside it. `page` counts a PDF's pages from 1."""
    if source.suffix.lower() == ".pdf":
        image, pages = _pdf_page(source, page)
        return Underlay(_grey_png(image), image.size, page=page, pages=pages)
    if page != 1:
        raise InputError(f"--page is for a PDF, and {source} is none")
    if source.suffix.lower() in ENDINGS:
        image = _picture(source)
        return Underlay(_grey_png(image), image.size)
    picture, world = underlay_files(source)
    if not (picture.is_file() and world.is_file()):
        return None
    try:
        step_m = float(world.read_text().split()[0])
    except (ValueError, IndexError):
        step_m = np.nan
    if not 0.0 < step_m < np.inf:
        raise InputError(f"{world}: its first line must be the size of a pixel in metres")
    image = _picture(picture, shrink=False)
    return Underlay(_grey_png(image), image.size, step_m * image.width, is_scaled=True)


def _pdf_page(path: Path, page: int) -> tuple[Image.Image, int]:
    """The page as a picture, and the number of pages."""
    import pypdfium2

    with about(path), parsing("a PDF that opens without a password"), pypdfium2.PdfDocument(path) as pdf:
        if not 1 <= page <= len(pdf):
            raise InputError(f"has no page {page}; its last is {len(pdf)}")
        sheet = pdf[page - 1]
        return sheet.render(scale=MAX_SIDE_PIXELS / max(sheet.get_size())).to_pil().convert("RGBA"), len(pdf)


def _picture(path: Path, *, shrink: bool = True) -> Image.Image:
    with about(path), parsing("a picture"), Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("RGBA")
    if shrink:
        upright.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
    return upright


def _grey_png(image: Image.Image) -> bytes:
    data = io.BytesIO()
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    on_white.convert("L").save(data, "png", compress_level=3)
    return data.getvalue()


def load_site_or_picture(source: str, *, aps: Path | None = None, **overrides: Any) -> Site:
    """A picture gives a site that has no walls yet."""
    from scenes import Building, Settings, Storey

    if Path(source).suffix.lower() not in ENDINGS:
        return load_site(source, aps=aps, **overrides)
    if not Path(source).is_file():
        raise InputError(f"{source}: no such file")
    if aps:
        raise InputError(f"{aps}: a picture has no frame for APs; add them on the page")
    settings = Settings().updated(**overrides)
    return Site(Building(storeys=(Storey(height_m=settings.ceiling_m),)), (), settings, (Path(source),))
