"""The phase study as a page and CSV files, numbered as the steel paper's tables are."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nital.learning.validation import Scores
from nital.report.page import Block, Card, Cards, Code, Figure, Notice, Section, Table, render_svg
from nital.report.palette import get_class_colour, to_css
from nital.report.study_files import format_percent, write_study
from nital.segmentation.glcm.options import CANDIDATES
from nital.segmentation.glcm.search import PAPER_SUBSET_SIZES, Trial
from nital.segmentation.glcm.study import OTSU, PhaseStudy
from nital.texture.glcm_features import CODES, FEATURES

TITLE = "Phase study"
_TITLES = {
    "naive-bayes": "Naive Bayes, normal densities",
    "naive-bayes-weibull": "Naive Bayes, Weibull densities",
    "knn": "k-nearest neighbours",
    "lda": "Linear discriminant analysis",
    "tree": "Decision tree",
    OTSU: "Otsu threshold",
}
_TABLE_NUMBERS = {"naive-bayes": 5, "naive-bayes-weibull": 5, "knn": 6, "lda": 7, "tree": 8}
_NAMES = dict(zip(CODES, FEATURES, strict=True))
_DISPLAYED_RANK_COUNT = 10


def write_phase_study(study: PhaseStudy, output_directory: Path) -> None:
    sections = [
        Section("Best recipes", _build_best_blocks(study)),
        Section("Grey levels and Otsu's threshold", _build_grey_level_blocks(study)),
        Section("Feature ranking", _build_ranking_blocks(study)),
        *(Section(_TITLES[name], _build_classifier_blocks(study, name)) for name in _TABLE_NUMBERS),
        Section("Area fractions", _build_fraction_blocks(study)),
    ]
    subtitle = f"{study.histograms.sum():,} labelled pixels of {', '.join(study.classes)}"
    write_study(
        output_directory, TITLE, subtitle, [s for s in sections if s.blocks], _build_csv_tables(study), study.simulated
    )


def format_training_options(study: PhaseStudy, trial: Trial) -> str:
    """The options of `phases train` that fix this recipe."""
    pairing = " ".join(f"--{name} {value:g}" for name, value in vars(study.glcms[trial.window]).items())
    return f"--method glcm --classifier {trial.classifier} {pairing} --features {','.join(study.features(trial))}"


def _build_best_blocks(study: PhaseStudy) -> list[Block]:
    if not study.best:
        return [Notice(["Each phase has one point only, so nothing could be scored. Label more points."])]
    unit = "images" if study.holds_out_whole_images else "regions"
    top = study.best[0]
    cards = [
        Card(f"Accuracy on held-out {unit}", _format_accuracy(study.held_out.get(top)), _TITLES[top.classifier]),
        Card(
            "Accuracy on a random 80:20 split",
            _format_accuracy(study.random.get(top)),
            "The same recipe, as the paper tests it",
        ),
        Card("Accuracy of Otsu's threshold", _format_accuracy(study.otsu.scores), "Grey level alone"),
    ]
    header = ["Classifier", "Features", "Window (px)", "Mean IoU", "Accuracy (%)", "F-measure (%)"]
    rows = [
        [
            _TITLES[trial.classifier],
            "all" if trial.size == len(CANDIDATES) else ", ".join(study.features(trial)),
            trial.window,
            f"{study.held_out[trial].mean_iou:.3f}" if study.held_out else None,
            *_format_scores(study.held_out.get(trial)),
            *_format_scores(study.random.get(trial)),
        ]
        for trial in study.best
    ]
    blocks: list[Block] = [
        Cards(cards),
        f"Recipes are chosen by mean IoU on whole {unit} that took no part in ranking or training. The paper's random "
        "80:20 split is shown beside it. It tests on points whose windows overlap those of the training points, "
        "so it tends to promise more than new images give.",
        Table([*header, "80:20 accuracy (%)", "80:20 F-measure (%)"], rows, "Table 9. Window and features", 2),
        "These options of nital phases train give the first recipe:",
        Code(format_training_options(study, top)),
    ]
    if not study.held_out:
        blocks.insert(0, Notice(["The points are too few to hold any region out, so the random split chose."]))
    elif not study.holds_out_whole_images:
        blocks.insert(0, Notice(["A phase is labelled in one image only, so regions of that image were held out."]))
    if len(sizes := study.pixel_sizes_um) > 1 and max(sizes) > 1.05 * min(sizes):
        mixed = f"Pixel sizes run from {min(sizes):.3g} to {max(sizes):.3g} µm. Study one magnification at a time."
        blocks.insert(0, Notice([mixed]))
    return blocks


def _build_grey_level_blocks(study: PhaseStudy) -> list[Block]:
    from matplotlib.figure import Figure as Plot

    plot = Plot(figsize=(9, 3))
    axes = plot.subplots()
    for index, counts in enumerate(study.histograms):
        shares = 100 * counts.reshape(-1, 8).sum(1) / max(1, counts.sum())
        axes.stairs(shares, np.arange(0, 257, 8), fill=True, alpha=0.55, color=to_css(get_class_colour(index)))
    for threshold in study.otsu.thresholds:
        axes.axvline(threshold + 1, color="black", linestyle="--", linewidth=1)
    axes.set(xlabel="Grey level", ylabel="Share of the phase's points (%)", xlim=(0, 256))
    axes.spines[["top", "right"]].set_visible(False)
    thresholds = ", ".join(map(str, study.otsu.thresholds)) or "none"
    caption = f"Where phases overlap, no threshold can part them. Dashed: Otsu's thresholds ({thresholds})."
    legend = [(name, get_class_colour(index)) for index, name in enumerate(study.classes)]
    return [
        Figure(render_svg(plot), caption, legend),
        _build_confusion_table(study, "Otsu's threshold", study.otsu.scores),
    ]


def _build_ranking_blocks(study: PhaseStudy) -> list[Block]:
    windows = [f"{window} px" for window in study.rankings]
    ranked = [[name for name, _ in ranking] for ranking in study.rankings.values()]
    top = [[rank + 1, *(names[rank] for names in ranked)] for rank in range(_DISPLAYED_RANK_COUNT)]
    subsets = [
        [window, *(", ".join(names[:size]) for size in PAPER_SUBSET_SIZES)]
        for window, names in zip(windows, ranked, strict=True)
    ]
    return [
        Table(["Rank", *windows], top, "Table 2. ReliefF ranking for each window"),
        "; ".join(f"{code} {name.replace('_', ' ')}" for code, name in _NAMES.items()) + ".",
        Table(["Window", *(f"ρ{size}" for size in PAPER_SUBSET_SIZES)], subsets, "Table 4. The top-ranked subsets"),
    ]


def _build_classifier_blocks(study: PhaseStudy, name: str) -> list[Block]:
    blocks: list[Block] = []
    for protocol, scores in [("held out", study.held_out), ("random 80:20", study.random)]:
        trials = {(trial.window, trial.size): found for trial, found in scores.items() if trial.classifier == name}
        if not trials:
            continue
        sizes = sorted({size for _, size in trials})
        header = ["Window (px)", *("all" if size == len(CANDIDATES) else f"ρ{size}" for size in sizes)]
        rows = [
            [window, *(" / ".join(_format_scores(trials[window, size])) for size in sizes)] for window in study.rankings
        ]
        blocks.append(Table(header, rows, f"Table {_TABLE_NUMBERS[name]}. Accuracy / F-measure (%), {protocol}"))
        best = next(trial for trial in study.best if trial.classifier == name)
        blocks.append(
            _build_confusion_table(study, f"Window {best.window}, {best.size} features, {protocol}", scores[best])
        )
    return blocks


def _build_fraction_blocks(study: PhaseStudy) -> list[Block]:
    rows = [
        [image, _TITLES[method], *(f"{value:.1f}" for value in fractions)]
        for image, methods in study.fractions_percent.items()
        for method, fractions in methods.items()
    ]
    header = ["Image", "Classifier", *(f"{name} (%)" for name in study.classes)]
    return [Table(header, rows, "Table 10. Each classifier's best recipe, trained on all the points", 2)]


def _build_confusion_table(study: PhaseStudy, title: str, scores: Scores) -> Table:
    rows = [
        [name, *(format_percent(count / sum(row) if sum(row) else None) for count in row)]
        for name, row in zip(study.classes, scores.confusion, strict=True)
    ]
    return Table(["True phase", *(f"called {name} (%)" for name in study.classes)], rows, f"{title}: confusion matrix")


def _build_csv_tables(study: PhaseStudy) -> dict[str, Table]:
    recipe = ["protocol", "classifier", "window_px", "feature_count"]
    measures = ["accuracy", "precision", "recall", "f_measure", "mean_iou"]
    tables = {
        "ranking": (
            ["window_px", "rank", "feature", "name", "relieff_weight"],
            [
                [window, rank, name, _NAMES.get(name, name), weight]
                for window, ranking in study.rankings.items()
                for rank, (name, weight) in enumerate(ranking, 1)
            ],
        ),
        "subsets": (
            ["window_px", "feature_count", "features"],
            [
                [window, size, " ".join(name for name, _ in ranking[:size])]
                for window, ranking in study.rankings.items()
                for size in PAPER_SUBSET_SIZES
            ],
        ),
        "scores": (
            [*recipe, *measures],
            [[*key, *(getattr(scores, measure) for measure in measures)] for key, scores in _list_all_scores(study)],
        ),
        "confusion": (
            [*recipe, "true_phase", "predicted_phase", "count"],
            [
                [*key, study.classes[true], study.classes[predicted], count]
                for key, scores in _list_all_scores(study)
                for (true, predicted), count in np.ndenumerate(scores.confusion)
            ],
        ),
        "best": (
            ["classifier", "window_px", "features"],
            [[trial.classifier, trial.window, " ".join(study.features(trial))] for trial in study.best],
        ),
        "fractions": (
            ["image", "classifier", *(f"{name}_percent" for name in study.classes)],
            [
                [image, method, *fractions.tolist()]
                for image, methods in study.fractions_percent.items()
                for method, fractions in methods.items()
            ],
        ),
        "histograms": (
            ["grey_level", *study.classes],
            [[level, *counts] for level, counts in enumerate(study.histograms.T.tolist())],
        ),
    }
    return {name: Table(header, rows) for name, (header, rows) in tables.items()}


def _list_all_scores(study: PhaseStudy) -> Iterator[tuple[list[object], Scores]]:
    for protocol, trials in [("held_out", study.held_out), ("random_80_20", study.random)]:
        for trial, scores in trials.items():
            yield [protocol, trial.classifier, trial.window, trial.size], scores
    yield ["all_points", OTSU, None, 1], study.otsu.scores


def _format_scores(scores: Scores | None) -> list[str]:
    return [format_percent(scores.accuracy), format_percent(scores.f_measure)] if scores else [format_percent(None)] * 2


def _format_accuracy(scores: Scores | None) -> str:
    return f"{format_percent(scores.accuracy)}%" if scores else "–"
