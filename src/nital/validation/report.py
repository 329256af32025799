"""The validation report."""

import datetime
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import nital
from nital.errors import NitalError
from nital.io.atomic import write_bytes
from nital.io.hashing import hash_file, hash_json
from nital.progress import track_progress
from nital.report.lab import load_lab
from nital.report.page import Badge, Block, Card, Cards, Document, KeyValues, Notice, Section, Signatures, Table
from nital.report.pdf import check_pdf_output
from nital.results.limits import split_sentences
from nital.results.schema import RunResult
from nital.runs.registry import list_kinds
from nital.validation.cases import CASES
from nital.validation.checks import REPEATABILITY_FACTOR, Accuracy, Check, run_case, run_references, summarise_accuracy

_SCOPE = (
    "Each built-in image is drawn from formulas at 1 µm per pixel, given a camera's blur and noise, and measured by "
    "the same code as a specimen. This shows that the installed software computes known geometry correctly. It does "
    "not show how well structures are found on the lab's own preparations: only its reference images can."
)
_RULES = (
    "nital follows published summaries of the standards, which were not read in full. Before citing a standard, the "
    "lab compares each method below, and above all its unconfirmed rules, with the edition that it works to."
)


@dataclass(frozen=True)
class Validation:
    """True if every check is within its tolerance. `references` are the checks on the lab's own images."""

    checks: list[Check]
    references: list[Check]
    accuracy: list[Accuracy]

    @property
    def failures(self) -> list[Check]:
        return [check for check in (*self.checks, *self.references) if not check.is_passed]

    def __bool__(self) -> bool:
        return not self.failures


def validate_software(
    output: str | Path | None = None,
    references: str | Path | None = None,
    *,
    analyses: Sequence[str] = (),
    paper: str = "a4",
    overwrite: bool = False,
) -> Validation:
    """Run every analysis on images of exactly known geometry, and write the report that an auditor asks for.

    Parameters
    ----------
    output : path, optional
        The PDF file to write.
    references : path, optional
        A CSV of the lab's own images, with the columns `image,analysis,quantity,value,tolerance`.
    analyses : list of str, optional
        Limits the built-in cases to these kinds.
    paper : {"a4", "letter"}
    overwrite : bool
        Whether to replace an existing `output`.

    Returns
    -------
    Validation
        True if every value is within its tolerance. It has `checks`, `references`, `accuracy` and `failures`.

    Examples
    --------
    >>> bool(nital.validate_software(analyses=["layers"]))
    True
    """
    if output is not None:
        check_pdf_output(Path(output), paper, overwrite)
    kinds = list(dict.fromkeys(case.kind for case in CASES))
    if unknown := [kind for kind in analyses if kind not in kinds]:
        raise NitalError(f"analyses: expected some of {', '.join(kinds)}, found {unknown[0]!r}.")
    reference_checks, reference_results = run_references(Path(references)) if references else ([], [])
    cases = [case for case in CASES if not analyses or case.kind in analyses]
    outcomes = [run_case(case) for case in track_progress(cases, "Cases", len(cases))]
    checks = [check for own, _ in outcomes for check in own]
    validation = Validation(checks, reference_checks, summarise_accuracy(reference_checks))
    if output is not None:
        results = [result for _, result in outcomes if result]
        write_bytes(output, _build_document(validation, results, reference_results).to_pdf(paper))
    return validation


def _build_document(validation: Validation, results: Sequence[RunResult], references: Sequence[RunResult]) -> Document:
    lab, total = load_lab(), len(validation.checks) + len(validation.references)
    note = f"{total - len(validation.failures)} of {total} values within tolerance"
    verdict = Card("Validation", "Passed", note, "good") if validation else Card("Validation", "Failed", note, "bad")
    computer = {"Software": f"nital {nital.__version__}", "Python": platform.python_version()}
    computer |= {"Computer": platform.node(), "System": platform.platform()}
    notes = [f"{check.subject}: {check.cause}" for check in validation.failures if check.cause]
    if omitted := [kind for kind in list_kinds() if all(check.analysis != kind for check in validation.checks)]:
        notes.append(f"Not covered by this report: {', '.join(omitted)}.")
    first: list[Block] = [
        KeyValues(computer),
        Cards([verdict]),
        *([Notice(list(dict.fromkeys(notes)))] if notes else []),
    ]
    sections = [
        Section("", first),
        Section("Known geometry", [_SCOPE, _build_check_table(validation.checks, "Image")]),
        Section("The lab's reference images", _build_reference_blocks(validation)),
        Section("Methods, and rules to be confirmed", _build_rule_blocks(results)),
        Section(
            "Versions and hashes", [_build_hash_table(results, references), KeyValues(_list_versions(), columns=2)]
        ),
        Section("Approval", [Signatures({"Validated by": "", "Approved by": ""}), "End of report."]),
    ]
    issuer = "\n".join(filter(None, [lab.name, lab.address]))
    return Document("Software validation", sections, str(datetime.date.today()), issuer=issuer, logo=lab.logo)


def _build_check_table(checks: Sequence[Check], subject: str) -> Table:
    rows, previous = [], None
    for check in checks:
        first = ["", ""] if previous == (check.analysis, check.subject) else [check.analysis, check.subject]
        previous = check.analysis, check.subject
        badge = Badge("pass", "good") if check.is_passed else Badge("fail", "bad")
        rows.append([*first, check.quantity, check.expected, check.found, f"±{check.tolerance:.3g}", badge])
    return Table(["Analysis", subject, "Quantity", "Expected", "Found", "Tolerance", "Verdict"], rows, text_columns=3)


def _build_reference_blocks(validation: Validation) -> list[Block]:
    if not validation.references:
        return ["None were given, so bias and repeatability were not determined."]
    rows = [
        [one.analysis, one.quantity, one.count, one.bias, spread, spread and REPEATABILITY_FACTOR * spread]
        for one in validation.accuracy
        for spread in [one.repeatability]
    ]
    header = ["Analysis", "Quantity", "Images", "Bias", "Repeatability s", "Repeatability limit r"]
    return [
        _build_check_table(validation.references, "Reference"),
        *([Table(header, rows, "Bias and repeatability", 2)] if rows else []),
        "Bias is the mean of found less expected. s is pooled over the images of each specimen, and r = 2.8 s.",
    ]


def _build_rule_blocks(results: Sequence[RunResult]) -> list[Block]:
    blocks: list[Block] = [_RULES]
    for kind in dict.fromkeys(result.kind for result in results if result.kind in list_kinds()):
        result = next(result for result in results if result.kind == kind)
        sentences = [sentence for paragraph in result.procedure for sentence in split_sentences(paragraph)]
        sentences += [case.unconfirmed for case in CASES if case.kind == kind and case.unconfirmed]
        rules = [f"☐ {one}" for one in sentences if one.startswith("Unconfirmed")]
        method = [one for one in sentences if not one.startswith("Unconfirmed") and "not read in full" not in one]
        blocks += [KeyValues({f"{result.title}\n{result.standard}".strip(): " ".join(method)})]
        blocks += [Notice(rules)] if rules else []
    return blocks


def _build_hash_table(results: Sequence[RunResult], references: Sequence[RunResult]) -> Table:
    root = Path(nital.__file__).parent
    files = sorted(path for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    hashes = {path.relative_to(root).as_posix(): hash_file(path) for path in files}
    rows = [("all installed files of nital", hash_json(hashes))]
    rows += [(name.rpartition("/")[2], sha256) for name, sha256 in hashes.items() if name.endswith((".onnx", ".nital"))]
    rows += [(f"image for {result.kind}", field.sha256 or "") for result in results for field in result.images]
    rows += [(field.image, field.sha256 or "") for result in references for field in result.images]
    rows += [(model.name, model.sha256) for result in references for model in result.models]
    return Table(["File", "SHA-256"], list(dict.fromkeys(rows)), text_columns=2)


def _list_versions() -> dict[str, str]:
    """Of the libraries that nital requires."""
    installed = {re.sub("[_.]", "-", one.name.lower()): one for one in metadata.distributions() if one.name}
    required = (installed["nital"].requires or ()) if "nital" in installed else ()
    names = [re.split(r"[^\w-]", line)[0].lower() for line in required if "extra ==" not in line]
    return {name: installed[name].version for name in names if name in installed} or {"Libraries": "not recorded"}
