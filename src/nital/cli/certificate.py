"""`nital certificate` and `nital lab`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nital.cli.terminal import print_message


def _make_text_option(help: str) -> Any:
    return typer.Option(metavar="TEXT", help=help)


def write_certificate(
    run_directories: Annotated[list[Path], typer.Argument(metavar="RUN_DIRS", help="Output directories of runs.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.pdf", help="The certificate to write.")],
    customer: Annotated[str | None, _make_text_option("Who ordered the tests.")] = None,
    order: Annotated[str | None, _make_text_option("The order's number.")] = None,
    heat: Annotated[str | None, _make_text_option("The heat or lot.")] = None,
    material: Annotated[str | None, _make_text_option("Default: as the runs state.")] = None,
    number: Annotated[str | None, _make_text_option("The certificate's number. Default: date and hash.")] = None,
    operator: Annotated[str | None, _make_text_option("Default: as the runs state.")] = None,
    approver: Annotated[str | None, _make_text_option("Default: as the runs state.")] = None,
    paper: Annotated[Literal["a4", "letter"], typer.Option(case_sensitive=False, help="The page size.")] = "a4",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Write one PDF for an order: each specimen, test, limit and verdict."""
    arguments = dict(locals())
    from nital.report import certificate

    verdict = certificate.write_certificate(**arguments)
    print_message(f"Overall verdict: {verdict.upper() if verdict else 'none, since no limits were set'}")
    print_message(f"Certificate: {output}")


def save_lab(
    name: Annotated[str | None, _make_text_option("The lab's name.")] = None,
    address: Annotated[str | None, _make_text_option("Its address.")] = None,
    logo: Annotated[Path | None, typer.Option(metavar="FILE", help="Its logo, as PNG or JPEG.")] = None,
) -> None:
    """Save the lab's name, address and logo for its certificates, or show them."""
    from nital.report import lab

    is_query = name is None and address is None and logo is None
    saved = lab.load_lab() if is_query else lab.save_lab(name, address, logo.read_bytes() if logo else None)
    print_message(f"{lab.get_lab_file()}:")
    print_message(f"  {saved.name or 'no name'}; {saved.address or 'no address'}; {'a' if saved.logo else 'no'} logo")
