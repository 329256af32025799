"""The grade study as a page and CSV files, numbered as the aluminium paper's tables are."""

from pathlib import Path

import numpy as np

from nital.analyses.grade.grading.features import GREY_FEATURES
from nital.analyses.grade.grading.study import GradeStudy
from nital.analyses.grade.grading.validation import GrainScores
from nital.learning.model_names import TITLES
from nital.learning.selection import DROPPED_SHARE, MAX_CORRELATION, MIN_DEVIATION, RANKERS
from nital.report.page import Block, Card, Cards, Figure, Notice, Section, Table, render_svg
from nital.report.palette import get_class_colour, to_css
from nital.report.study_files import format_percent, write_study

TITLE = "Grade study"
_CAPTIONS = {
    "leak_free": "Leak-free cross-validation",
    "raw": "Table 8. Random 80:20 split",
    "smote": "Table 9. Random 80:20 split, with SMOTE of the training part",
    "smote_then_folds": "Table 10. Cross-validation after SMOTE (optimistic)",
}


def write_grade_study(study: GradeStudy, output_directory: Path) -> None:
    sections = [
        Section("Leak-free results", _build_leak_free_blocks(study)),
        Section("Feature selection", _build_selection_blocks(study)),
        Section("The paper's protocols (optimistic)", _build_paper_protocol_blocks(study)),
    ]
    subtitle = f"{study.good_count:,} good and {study.bad_count:,} bad grains"
    write_study(output_directory, TITLE, subtitle, sections, _build_csv_tables(study), study.simulated)


def _build_leak_free_blocks(study: GradeStudy) -> list[Block]:
    blocks: list[Block] = [Notice(study.notes)] if study.notes else []
    if study.best is None:
        return blocks
    scores = study.scores["leak_free"][study.best]
    figures = {"Accuracy": scores.accuracy, "Good recall": scores.good_recall, "Bad recall": scores.bad_recall}
    cards = [Card(label, f"{format_percent(share)}%") for label, share in figures.items()] + [
        Card("AUC", f"{scores.auc:.3f}")
    ]
    return [
        *blocks,
        Cards(cards, f"Best by the mean of both recalls: {TITLES[study.best]} (--classifier {study.best})"),
        f"In each of {scores.folds} folds, the features are selected, scaled and oversampled from the training grains "
        "alone. These are the figures to expect on new images. ± is the standard deviation between folds.",
        _build_score_table(study, "leak_free"),
        _plot_roc(study, "leak_free"),
    ]


def _build_paper_protocol_blocks(study: GradeStudy) -> list[Block]:
    return [
        "The random split tests on grains from the images that it trains on. Table 10 also makes its folds after "
        "SMOTE, so it tests on synthetic grains made from training grains. Use them only to compare with the paper.",
        _build_score_table(study, "raw"),
        _plot_roc(study, "raw"),
        _build_score_table(study, "smote"),
        _plot_roc(study, "smote"),
        _build_score_table(study, "smote_then_folds"),
    ]


def _build_score_table(study: GradeStudy, protocol: str) -> Table:
    def format_cell(scores: GrainScores, measure: str) -> str:
        deviation = getattr(scores, f"{measure}_sd")
        return format_percent(getattr(scores, measure)) + (
            "" if deviation is None else f" ± {format_percent(deviation)}"
        )

    rows = [
        [
            TITLES[name],
            name,
            *(format_cell(scores, key) for key in ("accuracy", "good_recall", "bad_recall")),
            f"{scores.auc:.3f}",
        ]
        for name, scores in study.scores[protocol].items()
    ]
    header = ["Model", "Name", "Accuracy (%)", "Good recall (%)", "Bad recall (%)", "AUC"]
    return Table(header, rows, _CAPTIONS[protocol], text_columns=2)


def _plot_roc(study: GradeStudy, protocol: str) -> Figure:
    from matplotlib.figure import Figure as Plot

    plot = Plot(figsize=(7.5, 4.2), layout="constrained")
    whole, corner = plot.subplots(1, 2)
    for index, (name, held_out) in enumerate(study.held_out[protocol].items()):
        style = {
            "color": to_css(get_class_colour(index % 6)),
            "linestyle": ("-", "--", ":")[index // 6],
            "linewidth": 1.1,
        }
        whole.plot(*held_out.compute_roc(), label=name, **style)
        corner.plot(*held_out.compute_roc(), **style)
    whole.plot([0, 1], [0, 1], color="0.8", linewidth=0.8)
    whole.set(xlabel="Bad grains called good", ylabel="Good grains called good", aspect="equal")
    corner.set(xlabel="Bad grains called good", xlim=(0, 0.25), ylim=(0.75, 1.003), aspect="equal")
    plot.legend(loc="outside lower center", ncols=6, fontsize=8, frameon=False)
    return Figure(render_svg(plot), "ROC curves for the table above, with their top left corner enlarged.")


def _build_selection_blocks(study: GradeStudy) -> list[Block]:
    selection = study.selection
    ranks = [
        [
            GREY_FEATURES[column],
            *selection.ranks[column].tolist(),
            selection.ranks[column].mean(),
            _describe_outcome(study, column),
        ]
        for column in _sort_by_rank(study)
    ]
    spreads = [
        [GREY_FEATURES[column], f"{selection.deviations[column]:.4f}", f"{selection.deviations[column] ** 2:.4f}"]
        for column in np.argsort(selection.deviations)
    ]
    return [
        f"On all the grains, the three steps keep {', '.join(GREY_FEATURES[column] for column in selection.kept)}. "
        f"They drop the least important {DROPPED_SHARE:.0%}, then deviations under {MIN_DEVIATION}, then the less "
        f"important of two features that correlate beyond ±{MAX_CORRELATION}.",
        Table(["Feature", *RANKERS, "Mean rank", "Outcome"], ranks, "Table 4. Rank by importance"),
        Table(
            ["Feature", "Standard deviation", "Variance"], spreads, "Table 5. Spread after scaling to run from 0 to 1"
        ),
        _plot_heat_map(selection.correlations),
    ]


def _plot_heat_map(correlations: np.ndarray) -> Figure:
    from matplotlib.figure import Figure as Plot

    plot = Plot(figsize=(8, 6.5))
    axes = plot.subplots()
    positions = np.arange(len(GREY_FEATURES))
    plot.colorbar(axes.pcolormesh(positions, positions, correlations, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.7)
    for (row, column), value in np.ndenumerate(correlations):
        colour = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=6.5, color=colour)
    axes.set_xticks(positions, GREY_FEATURES, rotation=45, ha="right")
    axes.set_yticks(positions, GREY_FEATURES)
    axes.invert_yaxis()
    return Figure(render_svg(plot), "Pearson correlation between the features.")


def _sort_by_rank(study: GradeStudy) -> list[int]:
    return np.argsort(study.selection.ranks.mean(1), kind="stable").tolist()


def _describe_outcome(study: GradeStudy, column: int) -> str:
    if column in study.selection.kept:
        return "kept"
    step, correlated = study.selection.dropped[column]
    return f"low {step}" if correlated is None else f"correlates with {GREY_FEATURES[correlated]}"


def _build_csv_tables(study: GradeStudy) -> dict[str, Table]:
    selection, measures = study.selection, list(GrainScores.model_fields)
    features = [
        [
            GREY_FEATURES[column],
            *selection.ranks[column].tolist(),
            float(selection.ranks[column].mean()),
            float(selection.deviations[column]),
            _describe_outcome(study, column),
        ]
        for column in _sort_by_rank(study)
    ]
    scores = [
        [protocol, name, *result.model_dump().values()]
        for protocol, models in study.scores.items()
        for name, result in models.items()
    ]
    roc = [
        [protocol, name, *point]
        for protocol, models in study.held_out.items()
        for name, result in models.items()
        for point in np.column_stack(result.compute_roc()).tolist()
    ]
    correlations = [[name, *row] for name, row in zip(GREY_FEATURES, selection.correlations.tolist(), strict=True)]
    ranks = [f"rank_{name}" for name in RANKERS]
    return {
        "scores": Table(["protocol", "model", *measures], scores),
        "features": Table(["feature", *ranks, "mean_rank", "standard_deviation", "outcome"], features),
        "correlations": Table(["feature", *GREY_FEATURES], correlations),
        "roc": Table(["protocol", "model", "false_positive_rate", "true_positive_rate"], roc),
    }
