"""Issuing a certificate: its number, its issue, and the files that go out."""

import datetime
import logging
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from nital.errors import NitalError
from nital.io.atomic import write_bytes
from nital.io.hashing import hash_json
from nital.report.certificate.content import Content
from nital.report.certificate.layout import ORDER_LABELS, build_document
from nital.report.certificate.lims import SUFFIXES, build_result_rows, write_lims_files
from nital.report.certificate.order import Order, read_order
from nital.report.certificate.register import Change, Issue, add_issue, list_certificates, lock_register, read_issues
from nital.report.certificate.sealing import render_sealed, sign_pdf
from nital.report.certificate.translation import load_wording
from nital.report.lab import load_lab
from nital.report.pdf import check_pdf_output
from nital.results.run_set import load_runs
from nital.results.schema import Verdict
from nital.text import fold_name, format_name_list

type Paths = str | Path | Iterable[str | Path]

log = logging.getLogger("nital")


def write_certificate(run_directories: Paths, output: str | Path, **details: Any) -> Verdict | None:
    """Write one PDF/A certificate for finished runs, and its results as `NAME.lims.csv` and `NAME.lims.json`.

    With the lab's name saved and an approver it is issued and registered; otherwise it is a draft.

    Parameters
    ----------
    run_directories : path or list of paths
        Output directories of runs, or of a recipe of several analyses.
    output : path
        The PDF file to write.
    customer, customer_address, order, specification, deviations : str, optional
    heat, material, description : str, optional
        Of every specimen. The material defaults to what the runs state.
    specimens : dict, optional
        By specimen name, a dict of its own `heat`, `material` and `description`.
    received, tested : date or str, optional
        `tested` defaults to the date of the last run.
    place, operator, approver : str, optional
        By default the lab's address, and the names that the runs state.
    decision_rule : {"guarded", "simple"}
        Whether the whole interval must lie within a limit, or only the value.
    order_file : path, optional
        A CSV or JSON file with any of the above, which the arguments override.
    number : str, optional
        By default it is made from the date and the hash of the content.
    reason : str, optional
        Why an issued certificate is amended. Other content under an issued `number` needs one.
    language : {"en", "de"}
        By default the lab's.
    paper : {"a4", "letter"}
    draft : bool
        Write a draft even if it could be issued.
    key_password : str, optional
        Of the lab's signing key; by default the variable `NITAL_KEY_PASSWORD`.
    overwrite : bool
        Whether to replace an existing `output`.

    Returns
    -------
    {"pass", "waiver", "inconclusive", "fail"} or None
        The overall verdict; None if nothing was held against a limit.

    Examples
    --------
    >>> labels = nital.simulate_steel((64, 64), treatment="air-cooled").phases
    >>> _ = nital.measure_phases(labels, "run", limits=["phase 1<=100"])
    >>> nital.write_certificate("run", "certificate.pdf", customer="Foundry", order="4711")
    'pass'
    """
    return issue_certificate(run_directories, output, **details).verdict


def issue_certificate(
    run_directories: Paths,
    output: str | Path,
    *,
    order_file: str | Path | None = None,
    reason: str | None = None,
    language: str | None = None,
    paper: str = "a4",
    draft: bool = False,
    key_password: str | None = None,
    overwrite: bool = False,
    **details: Any,
) -> Issue:
    """`write_certificate`, which returns the whole issue. Content that was issued before is written out unchanged."""
    output, lab = Path(output), load_lab()
    _check_output(output, paper, overwrite)
    wording = load_wording(language or lab.language, lab.wording)
    order = Order(**details)
    if order_file:
        order = read_order(order_file, order.order).copy_with(**order.model_dump(exclude_unset=True))
    content = Content.build(load_runs(run_directories), order, lab)
    for note in content.check_consistency():
        log.warning(note)
    is_draft = draft or not (lab.name.strip() and content.order.approver)
    with nullcontext() if is_draft else lock_register():
        issue, is_new = _find_issue(content, (reason or "").strip() or None, is_draft)
        copy = issue.get_pdf_path(wording.language, paper.casefold())
        if is_new or not copy.exists():
            pdf = render_sealed(build_document(content, issue, wording), issue, paper)
            if not is_draft:
                pdf = sign_pdf(pdf, lab.key, key_password) if lab.key else pdf
                for stale in issue.list_pdfs() if is_new else ():  # of an attempt that was not registered
                    stale.unlink()
                write_bytes(copy, pdf)
                if is_new:
                    add_issue(issue)
        else:
            pdf = copy.read_bytes()
    write_lims_files(output, issue)
    write_bytes(output, pdf)
    return issue


def _check_output(output: Path, paper: str, overwrite: bool) -> None:
    check_pdf_output(output, paper, overwrite)
    for path in map(output.with_suffix, SUFFIXES):
        if path.exists() and not overwrite and b"schema_version" not in path.read_bytes()[:100]:
            raise NitalError(f"{path} exists already. Choose another name, or give --overwrite to replace it.")


def _find_issue(content: Content, reason: str | None, is_draft: bool) -> tuple[Issue, bool]:
    """The registered issue that has this content, or else a new one; and whether it is new."""
    order, today = content.order, datetime.date.today()
    statements, checksums = _collect_statements(content), [test.checksum for test in content.tests]

    def has_content(issue: Issue) -> bool:
        return (issue.statements, issue.checksums) == (statements, checksums)

    number = order.number
    if not number and (reason or not is_draft):
        registered = list_certificates()
        numbers = [one.number for one in registered if has_content(one)][:1] or list(
            dict.fromkeys(one.number for one in registered if one.order and _is_same_order(one, order))
        )
        if reason and len(numbers) != 1:
            found = f"; this order has {format_name_list(numbers)}" if numbers else ""
            raise NitalError(f"--reason amends a certificate. Give its number with --number{found}.")
        if reason or any(map(has_content, registered)):
            number = numbers[0]
        elif numbers:
            log.warning(
                "This order also has %s, which stays valid. --reason would amend it.", format_name_list(numbers)
            )
    number = number or f"{today:%Y%m%d}-{hash_json([statements, checksums])[:6].upper()}"
    issue = Issue(
        number=number,
        date=today,
        is_draft=is_draft,
        customer=order.customer,
        order=order.order,
        verdict=content.verdict,
        checksums=checksums,
        statements=statements,
        rows=build_result_rows(content),
    )
    if not (earlier := read_issues(number)):
        if reason:
            raise NitalError(f"--reason amends a certificate, but the register has no number {number}.")
        return issue, True
    if has_content(last := earlier[-1]) and not is_draft:
        return last, False
    changes = _list_changes(last, issue)
    if not reason and not is_draft:
        raise NitalError(
            f"Certificate {last.number} was issued on {last.date}, and this one differs in: "
            f"{format_name_list(change.item for change in changes)}. "
            f"Give --reason to replace it with issue {last.issue + 1}, or another --number."
        )
    amendment = {"number": last.number, "issue": last.issue + 1, "replaces": last.date, "reason": reason}
    return issue.model_copy(update=amendment | {"changes": changes}), True


def _is_same_order(issue: Issue, order: Order) -> bool:
    return fold_name(issue.order or "") == fold_name(order.order or "")


def _collect_statements(content: Content) -> dict[str, dict[str, str]]:
    lab, order = content.lab, content.order
    details = {label: getattr(order, name) for name, label in ORDER_LABELS.items()}
    details |= {"Decision rule": f"{order.decision_rule} acceptance", "Overall verdict": content.verdict}
    details |= {"Operator": order.operator, "Approver": order.approver, "Deviations from the method": order.deviations}
    details |= {"Laboratory": ", ".join(filter(None, [lab.name, lab.address])), "Accreditation": lab.accreditation}
    details |= {f"Test {test.number}: Standard": test.standard for test in content.tests}
    details |= {"Ordered but not tested": ", ".join(content.untested_names)}
    statements: dict[str, Mapping[str, Any]] = {"": details}
    results: dict[str, dict[str, str]] = {name: {} for name in content.specimen_names}
    for row in content.rows:
        label, value, interval, limit = row.texts
        parts = [value, *(part for part in (interval, limit, row.verdict) if part not in ("–", None))]
        results[row.specimen][f"Test {row.test.number}: {label}"] = " | ".join(map(str, parts))
    for name in content.specimen_names:
        described = content.describe_specimen(name)
        statements[name] = {key.capitalize(): text for key, text in described.items()} | results[name]
    return {name: {item: str(text) for item, text in part.items() if text} for name, part in statements.items()}


def _list_changes(before: Issue, after: Issue) -> tuple[Change, ...]:
    changes = []
    for specimen in before.statements | after.statements:
        old, new = (issue.statements.get(specimen, {}) for issue in (before, after))
        changes += [
            Change(specimen=specimen, item=item, before=old.get(item), after=new.get(item))
            for item in old | new
            if old.get(item) != new.get(item)
        ]
    if before.checksums != after.checksums:
        old_text, new_text = (", ".join(checksum[:8] for checksum in issue.checksums) for issue in (before, after))
        changes.append(Change(item="Checksums of the results", before=old_text, after=new_text))
    return tuple(changes)
