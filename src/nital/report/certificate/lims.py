"""A certificate's results as flat rows, for a LIMS. docs/lims.md is the schema."""

import json
from pathlib import Path
from typing import Any

from nital.io.atomic import write_text
from nital.io.tables.delimited import write_csv
from nital.report.certificate.content import Content, drop_instructions
from nital.report.certificate.register import Issue
from nital.results.uncertainty import compute_budget

SCHEMA_VERSION = 1
SUFFIXES = ".lims.csv", ".lims.json"

_ORDER_COLUMNS = "order", "customer", "customer_address", "specification", "decision_rule", "received", "tested"
_LAST_COLUMNS = "place", "deviations", "operator", "approver"


def build_result_rows(content: Content) -> list[dict[str, Any]]:
    """The columns that do not depend on the issue."""
    order, rows = content.order.model_dump(mode="json"), []
    specimens = {name: content.describe_specimen(name) for name in content.specimen_names}
    for row in content.rows:
        estimate, check = row.estimate, row.check
        low, high = estimate.interval or (None, None)
        rows.append(
            {name: order[name] for name in _ORDER_COLUMNS}
            | {"specimen": row.specimen, **specimens[row.specimen]}
            | {"test": row.test.number, "analysis": row.test.result.kind, "standard": row.test.standard or None}
            | {"quantity": row.key, "label": row.texts[0], "unit": row.unit or None}
            | {"value": estimate.number, "text_value": None if estimate.number is not None else estimate.value}
            | {"uncertainty": compute_budget(estimate)["expanded"], "interval_low": low, "interval_high": high}
            | {"limit_min": check and check.min, "limit_max": check and check.max}
            | {"limit_allowed": "|".join(check.allowed) if check and check.allowed else None}
            | {"verdict": row.verdict, "cause": drop_instructions(row.cause or "") or None}
            | {"overall_verdict": content.verdict, "simulated": row.test.result.simulated}
            | {"lab": content.lab.name or None}
            | {name: order[name] for name in _LAST_COLUMNS}
        )
    return rows


def write_lims_files(pdf: Path, issue: Issue) -> None:
    """Beside the PDF file, under its name."""
    first = {"schema_version": SCHEMA_VERSION, "number": issue.number, "issue": issue.issue}
    first |= {"status": "draft" if issue.is_draft else "issued", "issued": issue.date.isoformat()}
    rows = [first | row for row in issue.rows]
    write_csv(pdf.with_suffix(SUFFIXES[0]), list(rows[0]), [list(row.values()) for row in rows])
    write_text(pdf.with_suffix(SUFFIXES[1]), json.dumps(rows, indent=1, ensure_ascii=False))
