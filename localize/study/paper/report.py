"""The report of the bundled study. It states the paper's method, so that it can be read without the paper."""

import pandas as pd

from localize.document import Document
from localize.study import figures
from localize.study.paper import figures as paper_figures
from localize.study.paper.readings import TABLE_1_DEVIATION_M, table_1_readings, table_2_readings, verdicts
from localize.study.paper.tables import (
    METHODS,
    STATIONS_1,
    TABLE_1,
    TABLE_2,
    case_errors_m,
    case_outcome,
    findings,
    part_table,
    receivers,
    table_1,
    table_1_errors_m,
    table_2,
)
from localize.study.results import Results

CITATION = (
    "A. del Corte-Valiente, J. M. Gómez-Pulido and O. Gutiérrez-Blanco, “Efficient Techniques and Algorithms"
    " for Improving Indoor Localization Precision on WLAN Networks Applications”, Int. J. Communications,"
    " Network and System Sciences, 2009, 645-651, doi:10.4236/ijcns.2009.27073."
)
# The paper's equations, under its own numbers.
EQUATIONS = (
    ("1", "Euclidean", "D = √ Σ (x - y)²"),
    ("2", "Manhattan", "D = Σ |x - y|"),
    ("3", "Bray-Curtis as printed, which others call Canberra", "D = Σ (|x - y| / (x + y))"),
    ("", "Bray-Curtis as in textbooks", "D = Σ |x - y| / Σ (x + y)"),
    ("4", "Chi-squared", "D = Σ ((x - y)² / (x + y))"),
    ("5", "Mahalanobis, with a covariance matrix C", "D = (x - y)ᵀ C⁻¹ (x - y)"),
    ("6", "Interpolation between the 4 nearest grid points, at p", "fix = Σ (p / D) / Σ (1 / D)"),
    ("11", "Power P and delay T together", "D = √ Σ ((1 - v) (Px - Py)² + v (Tx - Ty)²)"),
)


def paper_summary(results: Results) -> dict[str, pd.DataFrame]:
    """The report's main tables, by title."""
    exact = part_table(results, "TDoA")[["site", "spacing", "mean_m"]]
    return {
        "Table 1, on the office": table_1(results),
        "Table 2, on the polytechnic": table_2(results),
        "Table 1's power column, under each reading": table_1_readings(results)[0],
        "Table 1's hybrid column, under each reading": table_1_readings(results)[1],
        "Table 2's Mahalanobis row, under each reading": table_2_readings(results),
        "Findings": findings(results),
        "The default method on TDoA, with no noise (not the paper's input)": exact,
        "Noisy receivers, on the office": receivers(results),
    }


def add_paper(page: Document, results: Results) -> None:
    """Fill the page: the method, the findings, each table with its readings, and then our own method."""
    page.text(CITATION)
    page.text("The paper's method", "h2")
    page.text(
        "A ray tracer gives each point of a grid a fingerprint y, with one value for each access point (AP)."
        " A station measures the same values, x. Its fix is the grid point at the least distance D, where"
        " each sum is over the APs, or else the interpolation of equation 6. In equation 11, v = 0 is the"
        " power method, v = 0.25 the hybrid method and v = 1 the delay method."
    )
    page.table(pd.DataFrame(EQUATIONS, columns=["equation", "name", "formula"]))
    page.text(
        "Its Table 1 compares those three methods by Euclidean distance, on a floor of 28.8 x 28.8 m with 9"
        " APs. Its Table 2 compares the distances on delay alone, in a building of 36 x 36 m with 9 APs."
    )
    page.text(
        "The paper publishes neither of its buildings and does not define its “relative delay”. We use our"
        " own buildings of the same sizes, coherent power in dB, and the unweighted mean excess delay in ns"
        " of all paths with at most two reflections. That is an inference, so compare findings rather than"
        " digits."
    )
    page.text("Findings", "h2")
    page.table(findings(results))
    _add_scene(page, results)
    _add_tables(page, results)
    _add_readings(page, results)
    _add_beyond(page, results)


def _add_scene(page: Document, results: Results) -> None:
    first = results.outcomes[0]
    site = results.study.site(first.case)
    page.text("The scene", "h2")
    page.figure(
        paper_figures.grid(first, STATIONS_1),
        "grid",
        "The office: fingerprints, APs and the first 99 stations.",
    )
    page.figure(
        paper_figures.link(site, first.fixes),
        "rays",
        "The rays of one link by mechanism, and their fields against their delays.",
    )
    page.figure(paper_figures.power_map(site), "power map", "Coherent power from the central AP.")


def _add_tables(page: Document, results: Results) -> None:
    page.text("Table 1: power, hybrid and delay", "h2")
    page.text(
        "Mean error / deviation for the paper's number of stations. Its “typical deviation” is too small to"
        " be a standard deviation, so ours is the standard error of the mean. After ± is the 95% interval."
        " The last three rows add rays with one diffraction."
    )
    page.table(table_1(results))
    grids = table_1_errors_m(results)
    bars = {
        f"{spacing} m\n{frequency}": {
            method: (theirs[0], ours)
            for method, theirs, ours in zip(METHODS, TABLE_1[spacing, frequency], errors, strict=True)
        }
        for (spacing, frequency), errors in grids.items()
    }
    page.figure(paper_figures.side_by_side(bars), "table 1", "Table 1.")
    grid = {"spacing": 0.4, "frequency": "2.4GHz"}
    methods = [case_outcome(results, "Table 1", method=name, **grid) for name in METHODS]
    default = case_outcome(results, "TDoA", site="office", spacing=0.4)
    names = [*METHODS, "default method on TDoA"]
    page.figure(
        figures.error_distributions([*methods, default], names),
        "distributions",
        "Errors at 0.4 m and 2.4 GHz.",
    )
    page.figure(
        figures.error_maps([*methods, default], names), "error maps", "The same errors, station by station."
    )

    page.text("Table 2: metrics and interpolation", "h2")
    page.text("The paper prints Bray-Curtis with one sum, which others call Canberra. We try both forms.")
    page.table(table_2(results))
    bars = {
        metric: {
            name: (mean_m, case_errors_m(results, "Table 2", metric=metric, k=k))
            for name, k, mean_m in zip(("nearest", "4 nearest, by equation 6"), (1, 4), theirs, strict=True)
        }
        for metric, theirs in TABLE_2.items()
    }
    page.figure(paper_figures.side_by_side(bars), "table 2", "Table 2.")


def _add_readings(page: Document, results: Results) -> None:
    page.text("Other readings of the paper", "h2")
    page.text(
        "The paper does not say whether its power fades, in which units equation 11 takes power and delay,"
        " or whose covariance equation 5 takes. These are mean errors in metres under each reading. A row of"
        " Table 1 is matched if ours is inside the 95% interval that the paper's own deviation gives. With"
        " so many readings tried, a match shows that a reading is possible, and not that the authors used"
        " it."
    )
    for line in verdicts(results):
        page.text(line)
    alone, hybrid = table_1_readings(results)
    page.text("The power method", "h3")
    page.table(alone)
    page.text("The hybrid method", "h3")
    page.text("Delay in seconds is left out: it is then too small to count, and hybrid is the power method.")
    page.table(hybrid)
    page.text("The Mahalanobis distance", "h3")
    page.text("Equation 5 has no root, so equation 6 may weigh by the distance or by its square.")
    page.table(table_2_readings(results))
    first_m = TABLE_2["euclidean"][0]
    shares = ", ".join(f"{row[0] / first_m:.3f}" for row in dict.fromkeys(TABLE_2.values()))
    blends = ", ".join(f"{row[1] / row[0]:.3f}" for row in dict.fromkeys(TABLE_2.values()))
    span_m = first_m - TABLE_2["mahalanobis"][0]
    page.text(
        f"Table 2's rows span only {span_m:.3f} m, and Table 1 gives one such mean a deviation of"
        f" {TABLE_1_DEVIATION_M:.3f} m. Its Euclidean {first_m} m is also Table 1's figure to four digits, on"
        f" another building and grid. Its rows are {shares} times that figure, and interpolation multiplies"
        f" them by {blends}. Means over 100 stations are unlikely to fall on such round ratios, so we expect"
        " no simulation to reproduce the table digit for digit."
    )


def _add_beyond(page: Document, results: Results) -> None:
    page.text("The default method, without noise", "h2")
    page.text(
        "TDoA is a different input from the paper's. It compares the first arrivals of different APs, which"
        " must share a clock, while the paper compares the rays of one AP with each other. The paper's best"
        " figure is 0.2021 m."
    )
    page.table(part_table(results, "TDoA"))
    page.text("Each feature alone, on the office at 0.4 m. The delay rows are like for like with Table 1.")
    page.table(part_table(results, "Other features"))
    page.text("Noisy receivers", "h2")
    page.text(
        "These are the figures to plan with. The best nearest-fingerprint method is picked afterwards, on"
        " the same scans, from every feature, hybrid, metric and k in the study file. With a plan error of 1,"
        " the scans are traced in a building whose walls are about 0.1 m away and whose materials differ by"
        " about 30%."
    )
    page.table(receivers(results))
    wrong = [
        each for each in results.outcomes if each.case.part == "Receivers" and each.case.choices.plan_error
    ]
    names = [each.case.labels["profile"] for each in wrong]
    page.figure(
        figures.error_distributions(wrong, names), "receivers", "The default method, with a wrong plan."
    )
    page.table(part_table(results, "Receivers"))
    page.text("All of those send 20 dBm at 2.4 GHz. UWB may send only -14.3 dBm, and at 6.5 GHz that gives:")
    page.table(part_table(results, "UWB at its legal power"))
