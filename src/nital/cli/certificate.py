"""`nital certificate`, `nital lab`, `nital register` and `nital verify`."""

import functools
import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from nital.cli.command import SOME_FAILED
from nital.cli.options import drop_unset, make_option
from nital.cli.terminal import print_message

RunDirectories = Annotated[list[Path], typer.Argument(metavar="RUN_DIRS", help="Output directories of runs.")]
Language = Literal["en", "de"]

_order = functools.partial(make_option, "Order", metavar="TEXT")
_issue = functools.partial(make_option, "Issue")
_text = functools.partial(typer.Option, metavar="TEXT")
_file = functools.partial(typer.Option, metavar="FILE")


def write_certificate(
    run_directories: RunDirectories,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.pdf", help="The certificate to write.")],
    order_file: Annotated[Path | None, _order("A CSV or JSON file with these details.", metavar="FILE")] = None,
    customer: Annotated[str | None, _order("Who ordered the tests.")] = None,
    customer_address: Annotated[str | None, _order("The customer's address.")] = None,
    order: Annotated[str | None, _order("The order's number.")] = None,
    heat: Annotated[str | None, _order("The heat or lot.")] = None,
    material: Annotated[str | None, _order("Default: as the runs state.")] = None,
    description: Annotated[str | None, _order("The specimens and their condition.")] = None,
    specification: Annotated[str | None, _order("Where the limits come from.")] = None,
    decision_rule: Annotated[
        Literal["guarded", "simple"] | None,
        make_option("Order", "As agreed with the customer. Default: guarded.", case_sensitive=False),
    ] = None,
    received: Annotated[str | None, _order("The date of receipt.", metavar="DATE")] = None,
    tested: Annotated[str | None, _order("Default: the date of the last run.", metavar="DATE")] = None,
    place: Annotated[str | None, _order("The place of test. Default: the lab's address.")] = None,
    deviations: Annotated[str | None, _order("Deviations from the method.")] = None,
    operator: Annotated[str | None, _order("Default: as the runs state.")] = None,
    approver: Annotated[str | None, _order("Default: as the runs state. Without one it is a draft.")] = None,
    number: Annotated[str | None, _issue("The certificate's number. Default: date and hash.", metavar="TEXT")] = None,
    reason: Annotated[str | None, _issue("Why an issued certificate is amended.", metavar="TEXT")] = None,
    draft: Annotated[bool, _issue("Write a draft, and issue nothing.", "--draft")] = False,
    language: Annotated[Language | None, _issue("Default: the lab's.", case_sensitive=False)] = None,
    paper: Annotated[Literal["a4", "letter"], _issue("The page size.", case_sensitive=False)] = "a4",
    overwrite: Annotated[bool, _issue("Replace an existing file.", "--overwrite")] = False,
) -> None:
    """Write one PDF for an order: each specimen, test, limit and verdict."""
    arguments = drop_unset(**locals())
    from nital.report.certificate import issue_certificate
    from nital.report.lab import load_lab

    lab = load_lab()
    if lab.key and not draft and "NITAL_KEY_PASSWORD" not in os.environ and sys.stdin.isatty():
        arguments["key_password"] = typer.prompt("Password of the key", "", hide_input=True, show_default=False)
    issue = issue_certificate(**arguments)
    print_message(f"Overall verdict: {issue.verdict.upper() if issue.verdict else 'none, since no limits were set'}")
    if not issue.is_draft:
        print_message(f"Certificate {issue.number}, issue {issue.issue} of {issue.date}: {output}")
        return
    print_message(f"Draft certificate: {output}")
    if not draft:
        print_message("To issue it, save the lab's name (`nital lab --name`) and give --approver.")


def save_lab(
    name: Annotated[str | None, _text(help="The lab's name.")] = None,
    address: Annotated[str | None, _text(help="Its address.")] = None,
    logo: Annotated[str | None, _file(help="Its logo, as PNG or JPEG.")] = None,
    accreditation: Annotated[str | None, _text(help="Its statement of accreditation.")] = None,
    mark: Annotated[str | None, _file(help="Its accreditation mark, as PNG or JPEG.")] = None,
    edition: Annotated[list[str] | None, _text(help='Such as "ASTM E112-13". May be repeated.')] = None,
    language: Annotated[Language | None, typer.Option(case_sensitive=False, help="Of its certificates.")] = None,
    wording: Annotated[str | None, _file(help="An edited copy of --export-wording.")] = None,
    export_wording: Annotated[Path | None, _file(help="Write the certificates' wording as TOML.")] = None,
    key: Annotated[str | None, _file(help="A PKCS#12 file that signs its certificates.")] = None,
) -> None:
    """Save the lab's details for its certificates, or show them. An empty value ("") removes one."""
    from nital.errors import NitalError
    from nital.io.atomic import write_text
    from nital.io.tables.delimited import read_text
    from nital.report import lab
    from nital.report.certificate import translation

    changes = drop_unset(name=name, address=address, accreditation=accreditation, language=language, key=key)
    changes |= {
        field: Path(path).read_bytes() if path else b"" for field, path in drop_unset(logo=logo, mark=mark).items()
    }
    changes |= drop_unset(wording=wording and read_text(Path(wording)))
    changes |= {"editions": list(filter(None, edition))} if edition else {}
    saved = lab.save_lab(**changes) if changes else lab.load_lab()
    if export_wording:
        if export_wording.exists():
            raise NitalError(f"{export_wording} exists already. Choose another name.")
        write_text(export_wording, translation.export_wording(saved.wording))
    print_message(f"{lab.get_lab_file()}:")
    shown = dict(saved) | {field: getattr(saved, field) and "saved" for field in ("logo", "mark", "wording")}
    for field, value in (shown | {"editions": ", ".join(saved.editions)}).items():
        print_message(f"  {field}: {value or 'none'}")


def search_register(
    words: Annotated[list[str] | None, typer.Argument(help="Such as a customer, order, heat or date.")] = None,
) -> None:
    """List the issued certificates that have all these words, newest first."""
    from nital.report.certificate.register import get_register_directory, list_certificates, read_issues

    issues = list_certificates(" ".join(words or ()))
    print_message(f"{get_register_directory()}{':' if issues else ' holds no such certificate.'}")
    for issue in issues:
        status = "replaced" if len(read_issues(issue.number)) > issue.issue else "current"
        details = [issue.customer, issue.order and f"order {issue.order}", issue.verdict, issue.reason]
        print_message(
            f"  {issue.number}, issue {issue.issue} of {issue.date} ({status}): {'; '.join(filter(None, details))}"
        )
        for path in issue.list_pdfs():
            print_message(f"    {path}")


def verify_certificate(
    certificate: Annotated[Path, typer.Argument(metavar="CERTIFICATE.pdf", help="The certificate to check.")],
    run_directories: RunDirectories,
    images: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Where the images are now.")] = None,
) -> None:
    """Check that a certificate is unchanged, current, and made from these runs and their images."""
    from nital.report.certificate import verification

    found = verification.verify_certificate(certificate, run_directories, images or ())
    for finding in found.findings:
        print_message(f"{finding.status.upper():12}{finding.subject}: {finding.text}")
    print_message("Verified." if found else "NOT VERIFIED.")
    if not found:
        raise typer.Exit(SOME_FAILED)
