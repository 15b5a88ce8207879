"""A study's folder: a table, figures, and one HTML page that needs nothing else."""

import base64
import html
import re
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from localize.study import figures
from localize.study.results import Results
from raytrace.drawing import save_figure
from scenes.files import PathLike, whole_file
from scenes.tables import write_table

HEADINGS = {
    "scans": "stations",
    "fixed": "with a fix",
    "mean_m": "mean (m)",
    "median_m": "median (m)",
    "p90_m": "90th percentile (m)",
    "std_m": "standard deviation (m)",
    "sem_m": "standard error (m)",
    "within_radius": "within the 90% radius",
    "right_floor": "on the right floor",
}
_SHARES = ("fixed", "within_radius", "right_floor")
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 62em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; margin: 1em 0 }
th, td { border: 0; border-bottom: 1px solid #ddd; padding: .25em .7em; text-align: left }
.wide, pre { overflow-x: auto } pre { background: #f5f5f5; padding: 1em } img { max-width: 100% }
figure { margin: 1.5em 0 } figcaption { color: #555; font-size: 14px } h2 { margin-top: 2em }
"""


class Page:
    """Collects the report. All text is escaped, and each figure is also saved beside the page."""

    def __init__(self, title: str, folder: Path) -> None:
        self.folder, self.figures = folder, 0
        self.parts = [f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><style>{_STYLE}</style>']
        self.text(title, "title")
        self.text(title, "h1")

    def text(self, words: str, tag: str = "p") -> None:
        self.parts.append(f"<{tag}>{html.escape(words)}</{tag}>")

    def table(self, frame: pd.DataFrame) -> None:
        shown = frame.dropna(axis=1, how="all")
        for name in shown.columns.intersection(HEADINGS).drop("scans", errors="ignore"):
            shown = shown.assign(
                **{name: shown[name].map(("{:.1%}" if name in _SHARES else "{:.3f}").format, "ignore")}
            )
        cells = shown.rename(columns=HEADINGS).astype(object).fillna("").astype(str)
        self.parts.append(f'<div class="wide">{cells.to_html(index=False, border=0, justify="left")}</div>')

    def figure(self, figure: Figure, name: str, caption: str) -> None:
        self.figures += 1
        path = (
            self.folder
            / f"{self.figures:02}-{re.sub('[^a-z0-9]+', '-', name.casefold())[:60].strip('-')}.png"
        )
        save_figure(figure, path)
        words, data = html.escape(caption), base64.b64encode(path.read_bytes()).decode()
        image = f'<img alt="{words}" src="data:image/png;base64,{data}">'
        self.parts.append(f"<figure>{image}<figcaption>{words}</figcaption></figure>")

    def save(self) -> Path:
        with whole_file(self.folder / "report.html") as draft:
            draft.write_text("\n".join([*self.parts, "</html>\n"]), encoding="utf-8")
        return self.folder / "report.html"


def write_report(results: Results, folder: PathLike) -> Path:
    """Write results.csv, the figures and report.html into a folder. Returns the page's path."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_table(results.table, Path(folder) / "results.csv")
    page = Page(results.study.title, Path(folder))
    page.text(
        "Every scan here is simulated. Errors are horizontal distances, over the stations that got a fix."
    )
    if results.study.is_paper:
        from localize.study.paper import add_paper

        add_paper(page, results)
    else:
        _add_parts(page, results)
    page.text("The study file", "h2")
    page.text(results.study.text, "pre")
    return page.save()


def _add_parts(page: Page, results: Results) -> None:
    if skipped := len(results.study.cases) - len(results.outcomes):
        page.text(f"Cases left out, since their receiver lacks a feature that they use: {skipped}.")
    for part, rows in results.table.groupby("part", sort=False):
        outcomes = [results.outcomes[row] for row in rows.index]
        page.text(part, "h2")
        page.table(rows.drop(columns="part"))
        for draw, name, most in (
            (figures.mean_errors, "Mean errors", figures.MAX_BARS),
            (figures.error_distributions, "Error distributions", figures.MAX_CURVES),
            (figures.error_maps, "Error maps", figures.MAX_MAPS),
        ):
            some = (
                f", for {most} of the {len(rows)} cases, from the best to the worst"
                if len(rows) > most
                else ""
            )
            page.figure(draw(outcomes), f"{part} {name}", f"{name}{some}.")
