"""A certificate's pages: the order and its results first, then each test."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from nital.io.hashing import hash_file
from nital.report.certificate.content import Content, Row, Test, drop_instructions
from nital.report.certificate.register import Issue
from nital.report.certificate.translation import Wording
from nital.report.figures import build_gallery, select_fields
from nital.report.formatting import SIMULATED, TONES
from nital.report.page import (
    Badge,
    Block,
    Card,
    Cards,
    Document,
    KeyValues,
    Notice,
    Section,
    Signatures,
    Table,
    format_cell,
)
from nital.report.run_report import (
    build_hash_table,
    describe_preparation,
    describe_scales,
    group_warnings,
    list_exclusions,
)
from nital.results.record import RESULTS_FILE, read_entry
from nital.results.schema import ResultTable, RunResult
from nital.results.uncertainty import compute_budget

ORDER_LABELS = {
    "customer": "Customer",
    "customer_address": "Customer's address",
    "order": "Order",
    "specification": "Specification",
    "received": "Date of receipt",
    "tested": "Date of test",
    "place": "Place of test",
}

_OVERLAY_COUNT = 4
_RULES = {
    "guarded": "Decision rule: guarded acceptance (ILAC G8). A result passes if its whole 95% interval lies within the "
    "limit and fails if the interval lies outside it; otherwise, or if the sampling is incomplete, it is inconclusive.",
    "simple": "Decision rule: simple acceptance (ILAC G8). A result passes if its value lies within the limit and the "
    "sampling is complete. The uncertainty is not taken into account, so near a limit the risk of a wrong verdict is "
    "up to 50%.",
}
_ROUTES = {
    "automatic": "found automatically",
    "clicks": "found from the operator's marks",
    "model": "found by a trained model",
    "labels": "taken from given label images",
    "own readings": "measured by hand",
}


def build_document(content: Content, issue: Issue, wording: Wording) -> Document:
    lab = content.lab
    sections = [Section("", _build_first_page(content, issue, wording))]
    sections += [_build_test_section(content, test, wording) for test in content.tests]
    sections.append(Section("", [wording("End of certificate.")]))
    banners = [wording("Draft: not issued, and not valid as a certificate.")] * issue.is_draft
    banners += [wording(SIMULATED)] * content.is_simulated
    return Document(
        wording("Test certificate"),
        sections,
        wording("No. {0}, draft" if issue.is_draft else "No. {0}, issue {1}", issue.number, issue.issue),
        " ".join(banners),
        "\n".join(filter(None, [lab.name, lab.address])),
        lab.logo,
        None if issue.is_draft or content.is_simulated else lab.mark,
        wording.language,
        wording("Page {0} of {1}", "{0}", "{1}"),
    )


def _build_first_page(content: Content, issue: Issue, wording: Wording) -> list[Block]:
    order, verdict = content.order, content.verdict
    details = {label: getattr(order, name) for name, label in ORDER_LABELS.items()}
    details["Date of issue"] = wording("not issued") if issue.is_draft else issue.date
    blocks: list[Block] = [
        KeyValues({wording(name): str(value or wording("not stated")) for name, value in details.items()}, columns=2)
    ]
    if issue.replaces:
        lines = [wording("Issue {0}, replaces issue {1} of {2}.", issue.issue, issue.issue - 1, issue.replaces)]
        blocks.append(Notice([*lines, wording("Reason: {0}", issue.reason or wording("not stated"))], "plain"))
    note = "" if verdict else wording("no limits were set")
    blocks += [
        Cards([Card(wording("Overall verdict"), wording(verdict or "none").capitalize(), note, TONES[verdict])]),
        *_build_notice(_list_notes(content, wording)),
        *_build_notice(_list_interventions(content, wording), "plain"),
        _build_specimen_table(content, wording),
        _build_result_table(content, wording),
    ]
    blocks += [_build_change_table(issue, wording)] if issue.changes else []
    if any(row.verdict for row in content.rows):
        covered = wording("The verdicts cover only the results that are shown with one.")
        blocks.append(f"{wording(_RULES[order.decision_rule])} {covered}")
    blocks += [
        wording("Deviations from the method: {0}", order.deviations or wording("none stated.")),
        wording(
            "The results relate only to the specimens tested, as received, and to the fields examined. "
            "This certificate may be reproduced only in full."
        ),
        *[content.lab.accreditation] * bool(content.lab.accreditation and not issue.is_draft),
        Signatures(
            {wording("Operator"): order.operator or "", wording("Approver"): order.approver or ""},
            wording("Date and signature"),
        ),
    ]
    return blocks


def _build_change_table(issue: Issue, wording: Wording) -> Table:
    rows = []
    for change in issue.changes:
        is_users_text = not change.item.startswith(("Test ", "Decision rule", "Overall verdict"))
        texts = [
            text if is_users_text or not text else wording.translate(text) for text in (change.before, change.after)
        ]
        test, separator, item = change.item.partition(": ")
        name = (
            wording("Test {0}: {1}", test.removeprefix("Test "), wording.translate(item))
            if separator
            else wording(test)
        )
        rows.append([change.specimen, name, *texts])
    caption = wording("Changes since issue {0}", issue.issue - 1)
    return _build_table(wording, ["Specimen", "Item", "Before", "Now"], rows, caption, 4)


def _build_notice(lines: Iterable[str], tone: Any = "doubt") -> list[Block]:
    lines = list(dict.fromkeys(lines))
    return [Notice(lines, tone)] if lines else []


def _build_table(wording: Wording, header: Sequence[str], rows: Any, caption: str = "", text_columns: int = 1) -> Table:
    """Numbers get the language's decimal mark."""
    cells = [
        [wording.translate(format_cell(cell)) if isinstance(cell, float) else cell for cell in row] for row in rows
    ]
    return Table(list(map(wording.translate, header)), cells, wording.translate(caption), text_columns)


def _list_notes(content: Content, wording: Wording) -> list[str]:
    notes = list(map(wording.translate, content.check_consistency()))
    for test in content.tests:
        for specimen in test.result.specimens:
            if cause := drop_instructions(specimen.cause or ""):
                notes.append(wording("Test {0}, {1}: {2}", test.number, specimen.specimen, wording.translate(cause)))
    return notes


def _list_interventions(content: Content, wording: Wording) -> list[str]:
    """What a person left out or changed."""
    lines = []
    for test in content.tests:
        for images, text in list_exclusions(test.result):
            lines.append(wording("Test {0}, {1}: {2}", test.number, images, wording.translate(text)))
        if count := sum(bool(field.corrections) for field in test.result.images):
            lines.append(wording("Test {0}: fields corrected by hand: {1}. Its page lists them.", test.number, count))
    return lines


def _build_specimen_table(content: Content, wording: Wording) -> Table:
    rows = [
        [name, *(text or wording("not stated") for text in content.describe_specimen(name).values())]
        for name in content.specimen_names
    ]
    return _build_table(wording, ["Specimen", "Heat", "Material", "Description and condition"], rows, "Specimens", 4)


def _build_result_table(content: Content, wording: Wording) -> Table:
    rows, previous = [], None
    for row in content.rows:
        test = row.test
        first = [row.specimen, f"{test.number}. {wording(test.result.title)}", wording.translate(test.standard) or None]
        is_repeat, previous = previous == (row.specimen, test.number), (row.specimen, test.number)
        badge = row.verdict and Badge(wording(row.verdict), TONES[row.verdict])
        rows.append([*([""] * 3 if is_repeat else first), *map(wording.translate, row.texts), badge])
    header = ["Specimen", "Test", "Standard", "Quantity", "Result", "95% interval", "Limit", "Verdict"]
    return _build_table(wording, header, rows, "Results", 4)


def _build_test_section(content: Content, test: Test, wording: Wording) -> Section:
    result = test.result
    values = {"Standard": wording.translate(test.standard or "none")}
    if test.standard and content.lab.list_missing_editions(result.standard):
        values["Standard"] += f" ({wording('edition not stated')})"
    values |= {
        name: wording(text) if text == "not stated" else text for name, text in describe_preparation(result).items()
    }
    values |= {"Scale": wording.translate(describe_scales(result.images)), "Software": f"nital {result.nital_version}"}
    remarks = [*group_warnings(result, with_shortfalls=False), *(f"{one.image}: {one.cause}" for one in result.failed)]
    remarks = [
        f"{wording(subject)}: {wording.translate(kept)}"
        for subject, _, text in (remark.partition(": ") for remark in remarks)
        if (kept := drop_instructions(text))
    ]
    corrections = [[field.image, wording.translate(note)] for field in result.images for note in field.corrections]
    hashes = [
        (name, hash_file(test.directory / name))
        for name in ("recipe.toml", RESULTS_FILE)
        if (test.directory / name).is_file()
    ]
    traceability = build_hash_table(result, hashes)
    blocks: list[Block] = [
        KeyValues({wording(name): text for name, text in values.items()}),
        _describe_method(result, wording),
        _build_sampling_table(result, wording),
        *_build_budget(wording, [row for row in content.rows if row.test is test]),
        *(_build_own_table(wording, table) for table in result.tables),
        *_build_notice(remarks),
        _build_table(wording, ["Image", "Correction"], corrections, "Corrections by hand", 2)
        if corrections
        else wording("No corrections were made by hand."),
        *_build_overlays(test),
        _build_table(wording, traceability.header, traceability.rows, "Traceability", 2),
    ]
    return Section(wording("Test {0}: {1}", test.number, wording(result.title)), blocks, new_page=True)


def _build_own_table(wording: Wording, table: ResultTable) -> Table:
    """An analysis's table, whose first column has the users' names."""
    rows = [
        [name, *(wording.translate(cell) if isinstance(cell, str) else cell for cell in cells)]
        for name, *cells in table.rows
    ]
    return _build_table(wording, table.header, rows, table.caption, table.text_columns)


def _describe_method(result: RunResult, wording: Wording) -> str:
    kind = result.kind.removeprefix("measure-")
    method = wording.methods.get(kind) or wording.methods["other"]
    routes = Counter(field.route for field in result.images if field.route)
    parts = [
        wording(
            "{0} (fields: {1})",
            wording(" and ").join(wording(_ROUTES.get(part, part)) for part in route.split(" and ")),
            count,
        )
        for route, count in routes.most_common()
    ]
    return f"{method} {wording('The structure was {0}.', '; '.join(parts))}" if parts else method


def _build_sampling_table(result: RunResult, wording: Wording) -> Table:
    rows = []
    for specimen in result.specimens:
        fields = [
            one for one in result.images if one.specimen == specimen.specimen and not (one.duplicate_of or one.cause)
        ]
        areas = [field.weight * (field.area_mm2 or 0) for field in fields]
        shortfalls = wording.translate(drop_instructions(" ".join(specimen.shortfalls)) or "none")
        count = round(sum((field.weight for field in fields), 0.0), 1)
        rows.append([specimen.specimen, shortfalls, count, sum(areas) if areas and all(areas) else None])
    return _build_table(wording, ["Specimen", "Shortfalls", "Fields", "Area, mm²"], rows, "Sampling", 2)


def _build_budget(wording: Wording, rows: Sequence[Row]) -> list[Block]:
    cells = [
        [row.specimen, *map(wording.translate, row.texts[:2])]
        + [part and float(f"{part:.2g}") for part in compute_budget(row.estimate).values()]
        for row in rows
        if row.estimate.interval
    ]
    header = [
        "Specimen",
        "Quantity",
        "Result",
        "Sampling",
        "Method",
        "Calibration",
        "Resolution",
        "Combined",
        "Expanded",
    ]
    note = wording(
        "Standard uncertainties, in the unit of the result, are combined in quadrature and expanded with k = 2. "
        "Sampling is half the wider side of its 95% interval. A dash marks a component that does not apply or was "
        "not evaluated."
    )
    if any(len(specimen.images) == 1 for row in rows[:1] for specimen in row.test.result.specimens):
        note += " " + wording("The interval of a single field does not cover variation across the specimen.")
    return [_build_table(wording, header, cells, "Uncertainty budget", 2), note] if cells else []


def _build_overlays(test: Test) -> list[Block]:
    """Only pictures that are inside the run's directory and, where its record tells, unchanged."""
    overlays = []
    for field in select_fields(test.result.images, _OVERLAY_COUNT):
        path = test.directory / (name := field.files.get("overlay", ""))
        if path.resolve().is_relative_to(test.directory) and path.is_file():
            entry = read_entry(test.directory, field.image)
            overlays += [(name, field.image)] * (not entry or entry.hashes.get(name) == hash_file(path))
    return build_gallery(overlays, lambda name: (test.directory / name).read_bytes(), 2)
