"""The report of the bundled study."""

from localize.document import Document
from localize.study import figures
from localize.study.paper import figures as paper_figures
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


def add_paper(page: Document, results: Results) -> None:
    page.text(CITATION)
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
            for name, k, mean_m in zip(("nearest", "equation 6"), (1, 4), theirs, strict=True)
        }
        for metric, theirs in TABLE_2.items()
    }
    page.figure(paper_figures.side_by_side(bars), "table 2", "Table 2.")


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
