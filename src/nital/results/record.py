"""Whether stored results are still what their run wrote. This finds edits and mix-ups; only a signature stops fraud."""

import datetime
import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from nital.errors import NitalError
from nital.io.hashing import hash_json
from nital.measure.estimate import Estimate
from nital.results.limits import Limit, check_limit, get_worst_verdict, list_shortfalls
from nital.results.schema import ImageResult, RunResult, SpecimenResult
from nital.settings import Record
from nital.text import format_name_list

RESULTS_FILE = "results.json"
CHECKPOINT_DIRECTORY = ".nital-run"
RECORD_FILE = f"{CHECKPOINT_DIRECTORY}/record.json"
JOURNAL_FILE = f"{CHECKPOINT_DIRECTORY}/journal.json"


class RunRecord(Record):
    """Kept apart from the results: their `checksum`, the run's `date`, and each image's file by its id."""

    checksum: str
    date: datetime.date | None = None
    sources: dict[str, str]


class Entry(Record):
    """One finished field. `key` is the hash of all that decided the result; `hashes` are those of its files."""

    key: str
    hashes: dict[str, str]
    result: ImageResult


def get_private_path(image: str, suffix: str) -> str:
    """Of an image's entry (".json") or object table (".npy"), relative to the output directory."""
    return f"{CHECKPOINT_DIRECTORY}/images/{hash_json(image)[:24]}{suffix}"


def read_entry(directory: Path, image: str) -> Entry | None:
    try:
        return Entry.model_validate_json((directory / get_private_path(image, ".json")).read_bytes())
    except FileNotFoundError, ValidationError:
        return None


def read_record(directory: Path) -> RunRecord | None:
    with suppress(OSError, ValueError):
        return RunRecord.model_validate(json.loads((directory / RECORD_FILE).read_bytes()))
    return None


def serialise_result(result: RunResult) -> tuple[bytes, str]:
    """The content of `results.json`, and the checksum with which it ends."""
    content = result.model_dump_json(indent=1).encode()
    checksum = compute_checksum(content)[0]
    return content.removesuffix(b"\n}") + f',\n "checksum": "{checksum}"\n}}'.encode(), checksum


def compute_checksum(content: bytes) -> tuple[str, str | None]:
    """The SHA-256 of a results file's values, whatever its white space, and the one that the file states."""
    values = from_json(content)
    stated = values.pop("checksum", None)
    return hashlib.sha256(to_json(values)).hexdigest(), stated


def load_verified(directory: str | Path) -> RunResult:
    """The results of a finished run. Raises `NitalError` if they do not match its record or their own numbers."""
    directory = Path(directory)
    result = RunResult.load(directory)
    if (directory / JOURNAL_FILE).exists():
        raise NitalError(f"A run was interrupted while it replaced the results in {directory}. Repeat its command.")
    if problems := list(dict.fromkeys(_iter_problems(directory, result))):
        raise NitalError(
            f"{directory / RESULTS_FILE} was changed after its run: {format_name_list(problems, 3)}. "
            "Restore it, or run the analysis again with --overwrite."
        )
    return result


def _iter_problems(directory: Path, result: RunResult) -> Iterator[str]:
    checksum, stated = compute_checksum((directory / RESULTS_FILE).read_bytes())
    record = read_record(directory)
    if stated not in (None, checksum):
        yield "it does not match its checksum"
    elif record and record.checksum != checksum:
        yield "it does not match the run's record"
    if result.nital_version.startswith("0.1."):  # its verdicts followed other rules
        return
    for specimen in result.specimens:
        yield from _check_verdicts(result, specimen)
    if not (stated or record):
        yield from _check_unsealed(directory, result)


def _check_verdicts(result: RunResult, specimen: SpecimenResult) -> Iterator[str]:
    keys = {quantity.name: quantity.key for quantity in result.quantities}
    checks = [check for check in specimen.limits if not check.label]
    limits = {name: Limit(**limit) for name, limit in result.recipe.get("limits", {}).items()}
    if set(limits) - {check.quantity for check in checks}:
        yield f"a limit of {specimen.specimen} is missing"
    for check in checks:
        estimate = specimen.estimates.get(keys.get(check.quantity, ""), Estimate())
        limit = limits.get(check.quantity) or Limit(min=check.min, max=check.max, allowed=check.allowed)
        derived = check_limit(check.quantity, limit, estimate, list_shortfalls(check))
        if derived.model_copy(update={"cause": check.cause}) != check:
            yield f"the verdict of {specimen.specimen} on {check.quantity} does not follow from its value and limit"
    if get_worst_verdict([specimen.verdict, *(check.verdict for check in specimen.limits)]) != specimen.verdict:
        yield f"the verdict of {specimen.specimen} does not follow from its limits"


def _check_unsealed(directory: Path, result: RunResult) -> Iterator[str]:
    """Results without a checksum are compared with the checkpoint of their fields and settings, if it is there."""
    for field in result.images:
        if (entry := read_entry(directory, field.image)) and entry.result.estimates != field.estimates:
            yield f"the values of {field.image} do not match the run's record"
    with suppress(OSError, ValueError):
        settings = json.loads((directory / CHECKPOINT_DIRECTORY / "settings.json").read_bytes())
        if settings.get("limits") != result.recipe.get("limits"):
            yield "the limits do not match the run's record"
    for specimen in result.specimens:
        for key, statistics in specimen.statistics.items():
            if (value := specimen.estimates.get(key, Estimate()).number) is not None and value != statistics.mean:
                yield f"{key} of {specimen.specimen} does not match its statistics"
        if specimen.verdict == "pass" and specimen.cause:
            yield f"{specimen.specimen} passes although it has a cause"
