"""What ties a PDF to its issue and its runs: a seal in its metadata, and the lab's signature."""

import hashlib
import io
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from nital.errors import NitalError
from nital.report.certificate.register import Issue
from nital.report.page import Document

_PLACEHOLDER = "0" * 64
_SEAL = re.compile(rb"nital-seal-1:([0-9a-f]{64}):([0-9a-f]*):(\d+):([0-9a-f.]+)")
_END = b"%%EOF"
_NO_SIGNING = 'Signatures need pyHanko: install nital with its "sign" extra.'


@dataclass(frozen=True)
class Seal:
    """`issue` is 0 for a draft. `is_intact` covers the PDF as it was made, and `has_additions` anything after that."""

    number: str
    issue: int
    checksums: list[str]
    is_intact: bool
    has_additions: bool


def render_sealed(document: Document, issue: Issue, paper: str) -> bytes:
    """The PDF holds its own SHA-256, taken while zeros stood in its place."""
    parts = (
        _PLACEHOLDER,
        issue.number.encode().hex(),
        str(issue.issue * (not issue.is_draft)),
        ".".join(issue.checksums),
    )
    pdf = replace(document, keywords=":".join(["nital-seal-1", *parts])).to_pdf(paper)
    return _replace_digest(pdf, _PLACEHOLDER, hashlib.sha256(pdf).hexdigest())


def _replace_digest(pdf: bytes, old: str, new: str) -> bytes:
    return pdf.replace(f"nital-seal-1:{old}".encode(), f"nital-seal-1:{new}".encode())


def read_seal(pdf: bytes) -> Seal | None:
    if not (found := _SEAL.search(pdf)):
        return None
    digest, number, issue, checksums = (part.decode() for part in found.groups())
    blanked = _replace_digest(pdf, digest, _PLACEHOLDER)
    ends = (match.end() for match in re.finditer(_END, blanked))
    end = next((end for end in ends if hashlib.sha256(blanked[:end]).hexdigest() == digest), None)
    name = bytes.fromhex(number[: len(number) // 2 * 2]).decode(errors="replace")
    return Seal(name, int(issue), checksums.split("."), end is not None, end is not None and end < len(pdf))


def sign_pdf(pdf: bytes, key: Path, password: str | None) -> bytes:
    """With an invisible PAdES signature by the PKCS#12 file `key`. No network is used, so it has no time stamp."""
    try:
        from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
        from pyhanko.sign import PdfSignatureMetadata, SimpleSigner
        from pyhanko.sign import sign_pdf as add_signature
        from pyhanko.sign.fields import SigSeedSubFilter
    except ImportError:
        raise NitalError(_NO_SIGNING) from None
    password = password or os.environ.get("NITAL_KEY_PASSWORD")
    try:
        signer = SimpleSigner.load_pkcs12_data(key.read_bytes(), [], password.encode() if password else None)
    except OSError as error:
        raise NitalError(f"Cannot open the lab's key {key}: {error.strerror}.") from None
    except ValueError:
        raise NitalError(
            f"Cannot open the lab's key {key}: expected a PKCS#12 file and its password. Set NITAL_KEY_PASSWORD."
        ) from None
    metadata = PdfSignatureMetadata(field_name="Laboratory", subfilter=SigSeedSubFilter.PADES)
    # Typst ends its file without a line break, and PDF/A requires one before the update's first object.
    return add_signature(IncrementalPdfFileWriter(io.BytesIO(pdf + b"\n")), metadata, signer).getvalue()


def find_signer(pdf: bytes) -> str | None:
    """Who signed, if the last signature is intact and covers the whole file. Trust in the key is not judged."""
    try:
        from pyhanko.pdf_utils.misc import PdfError
        from pyhanko.pdf_utils.reader import PdfFileReader
        from pyhanko.sign.validation import SignatureCoverageLevel, validate_pdf_signature
        from pyhanko_certvalidator import ValidationContext
    except ImportError:
        raise NitalError(_NO_SIGNING) from None
    try:
        signatures = PdfFileReader(io.BytesIO(pdf)).embedded_signatures
        if not signatures:
            return None
        signer = signatures[-1].signer_cert
        status = validate_pdf_signature(signatures[-1], ValidationContext(trust_roots=[signer], allow_fetching=False))
    except PdfError, ValueError:
        return None
    is_sound = status.intact and status.valid and status.coverage == SignatureCoverageLevel.ENTIRE_FILE
    return f"{signer.subject.human_friendly} (SHA-256 {signer.sha256.hex()})" if is_sound else None
