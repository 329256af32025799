"""Certificates under ISO/IEC 17025: one PDF for an order, its issues, and its results for a LIMS."""

from nital.report.certificate.issuing import issue_certificate, write_certificate

__all__ = ["issue_certificate", "write_certificate"]
