"""Checking a certificate against its own seal, the register, its runs and their images."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nital.errors import NitalError
from nital.io.discovery import find_images
from nital.io.hashing import hash_file
from nital.report.certificate.register import read_issues
from nital.report.certificate.sealing import Seal, find_signer, read_seal
from nital.results.record import RESULTS_FILE, compute_checksum, load_verified, read_entry, read_record
from nital.results.run_set import find_runs
from nital.results.schema import RunResult
from nital.text import format_count, format_name_list

type Paths = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "not checked", "wrong"]
    text: str


@dataclass(frozen=True)
class Verification:
    """True if no finding is wrong."""

    findings: list[Finding]

    def __bool__(self) -> bool:
        return all(finding.status != "wrong" for finding in self.findings)


def verify_certificate(certificate: str | Path, run_directories: Paths, images: Paths = ()) -> Verification:
    """Check that a certificate is unchanged, current, and made from these runs and their images.

    Parameters
    ----------
    certificate : path
        The PDF file.
    run_directories : path or list of paths
    images : path or list of paths, optional
        Where the images are now. By default they are looked for where each run read them.

    Returns
    -------
    Verification
        True if nothing is wrong. Each of its `findings` has a `subject`, a `status` and a `text`.

    Examples
    --------
    >>> _ = nital.measure_phases(nital.simulate_steel((64, 64)).phases, "run")
    >>> nital.write_certificate("run", "certificate.pdf")
    >>> bool(nital.verify_certificate("certificate.pdf", "run"))
    True
    """
    try:
        pdf = Path(certificate).read_bytes()
    except OSError as error:
        raise NitalError(f"Cannot open {certificate}: {error.strerror}.") from None
    if not (seal := read_seal(pdf)):
        text = "It has no seal: nital did not write it, an older release did, or another program saved it again."
        return Verification([Finding("PDF", "wrong", text)])
    paths = [images] if isinstance(images, str | Path) else list(images)
    hashes = {hash_file(path) for path in {ref.path for ref in find_images(paths)}} if paths else None
    findings = [*_check_pdf(pdf, seal), _check_register(pdf, seal)]
    runs = {}
    for directory in find_runs(run_directories):
        try:
            result = load_verified(directory)
        except NitalError as error:
            findings.append(Finding(str(directory), "wrong", str(error)))
            continue
        runs[compute_checksum((directory / RESULTS_FILE).read_bytes())[0]] = directory, result
    return Verification([*findings, *_check_runs(seal, runs, hashes)])


def _check_pdf(pdf: bytes, seal: Seal) -> Iterator[Finding]:
    if not seal.is_intact:
        yield Finding("PDF", "wrong", "It was changed after it was made.")
    elif not seal.has_additions:
        yield Finding("PDF", "ok", "It is as it was made, and is not signed.")
    elif b"/ByteRange" in pdf and (signer := find_signer(pdf)):
        yield Finding("PDF", "ok", f"It is signed by {signer}, and unchanged since.")
    else:
        yield Finding("PDF", "wrong", "Something was added to it that no intact signature covers.")


def _check_register(pdf: bytes, seal: Seal) -> Finding:
    if not seal.issue:
        return Finding("Register", "not checked", "It is a draft, which is not registered.")
    issues = read_issues(seal.number)
    if not (own := [issue for issue in issues if issue.issue == seal.issue]):
        return Finding(
            "Register", "not checked", f"This computer's register has no issue {seal.issue} of {seal.number}."
        )
    if not any(pdf == path.read_bytes() for path in own[0].list_pdfs()):
        return Finding("Register", "wrong", f"It differs from the register's copy of {seal.number}.")
    if (last := issues[-1]).issue > seal.issue:
        return Finding("Register", "wrong", f"It was replaced by issue {last.issue} of {last.date}: {last.reason}")
    return Finding("Register", "ok", f"It is the current issue ({seal.issue}) of {seal.number}.")


def _check_runs(seal: Seal, runs: Mapping[str, tuple[Path, RunResult]], hashes: set[str] | None) -> Iterator[Finding]:
    for number, checksum in enumerate(seal.checksums, 1):
        if checksum not in runs:
            yield Finding(f"Test {number}", "wrong", "None of the runs given has its results.")
            continue
        directory, result = runs[checksum]
        entries = [entry for field in result.images if (entry := read_entry(directory, field.image))]
        changed = [
            name
            for entry in entries
            for name in entry.result.files.values()
            if (directory / name).is_file() and hash_file(directory / name) != entry.hashes.get(name)
        ]
        if changed:
            yield Finding(f"Test {number}", "wrong", f"Changed after the run: {format_name_list(changed)}.")
        else:
            yield Finding(f"Test {number}", "ok", f"Its results are those in {directory}.")
        yield _check_images(f"Images of test {number}", directory, result, hashes)
    for checksum, (directory, _) in runs.items():
        if checksum not in seal.checksums:
            yield Finding(str(directory), "wrong", "The certificate does not hold this run.")


def _check_images(subject: str, directory: Path, result: RunResult, hashes: set[str] | None) -> Finding:
    fields = result.images
    if hashes is None:
        record = read_record(directory)
        if not (fields := [field for field in fields if record and field.image in record.sources]) or not record:
            return Finding(subject, "not checked", "The run does not say where they are. Give --images.")
        paths = {Path(source) for source in record.sources.values()}
        hashes = {hash_file(path) for path in paths if path.exists()}
    if missing := [field.image for field in fields if field.sha256 not in hashes]:
        text = f"Changed or missing: {format_name_list(missing)}. If they were moved, give --images."
        return Finding(subject, "wrong", text)
    return Finding(subject, "ok", f"{format_count(len(fields), 'image')} unchanged.")
