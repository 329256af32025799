"""Which specimen each field shows, and which fields are copies of another."""

import base64
import functools
import logging
import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nital.image.micrograph import Micrograph
from nital.io.tables.annotations import read_specimens
from nital.measure.overlap import compute_weights, find_shifts
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult
from nital.runs.fields import Field
from nital.runs.recipe import Recipe
from nital.text import format_name_list

OVERLAPS = "It overlaps other fields of its specimen. The shared area counts once."

_find_shifts = functools.lru_cache(8)(find_shifts)  # the app summarises the same fields after every edit
_GRID_SIDE, _BLOCK_PX = 16, 8
_MAX_COPY_ERROR = 1.5  # grey levels, RMS over the blocks
_MIN_COPY_CONTRAST = 4  # grey levels between neighbouring blocks; blank fields all look alike
_COPY_TOLERANCE = 0.05


def assign_specimens(fields: Sequence[Field], recipe: Recipe) -> dict[str, str]:
    """By image id: as its adjustment says, else as the CSV says, else the one specimen named, else its directory."""
    refs = [field.ref for field in fields]
    listed = read_specimens(recipe.specimens, refs) if recipe.specimens else {}
    if listed and (missing := [ref.id for ref in refs if ref.id not in listed]):
        logging.getLogger("nital").warning("Not in the table of specimens: %s.", format_name_list(missing))
    named = {f.ref.id: f.adjustment.specimen or listed.get(f.ref.id) or recipe.sample.specimen for f in fields}
    depths = {ref.path.parent: max(1, ref.id.count("/")) for ref in refs if not named[ref.id]}
    directory_names = _name_directories(depths, {name for name in named.values() if name})
    return {ref.id: named[ref.id] or directory_names[ref.path.parent] for ref in refs}


def _name_directories(depths: dict[Path, int], reserved: set[str]) -> dict[Path, str]:
    """The last `depth` parts of each path, or more where two directories would otherwise share a name."""
    while True:
        names = {path: "/".join(path.parts[-depth:]) or "specimen" for path, depth in depths.items()}
        counts = Counter([*names.values(), *reserved])
        clashing = [path for path, name in names.items() if counts[name] > 1 and depths[path] < len(path.parts)]
        if not clashing:
            return {path: os.fsencode(name).decode("utf-8", "backslashreplace") for path, name in names.items()}
        depths = depths | {path: depths[path] + 1 for path in clashing}


def compute_fingerprint(image: Micrograph) -> str:
    """Mean grey values of a grid of small blocks, which survive a change of format or bit depth."""
    rows, columns = (
        (
            np.linspace(0, length - 1, _GRID_SIDE + 2)[1:-1, None].astype(int) // _BLOCK_PX * _BLOCK_PX
            + np.arange(_BLOCK_PX)
        )
        .clip(max=length - 1)
        .ravel()
        for length in image.shape
    )
    grey = replace(image, pixels=image.pixels[rows[:, None], columns], valid=None).to_grey8()
    means = grey.reshape(_GRID_SIDE, _BLOCK_PX, _GRID_SIDE, _BLOCK_PX).mean(axis=(1, 3))
    return base64.b64encode(means.round().astype(np.uint8).tobytes()).decode()


def mark_duplicates(fields: Sequence[ImageResult], quantities: Sequence[Quantity]) -> list[ImageResult]:
    """Within a specimen, a field with the pixels of an earlier one, or a re-encoded copy of it, counts once.

    So does an area that several fields show.
    """
    keys = [quantity.key for quantity in quantities if quantity.headline]
    originals: dict[str | None, ImageResult] = {}
    seen: dict[tuple[str, int, int], list[tuple[ImageResult, np.ndarray]]] = defaultdict(list)
    marked = []
    for field in fields:
        peers = seen[field.specimen, field.width, field.height]
        blocks = np.frombuffer(base64.b64decode(field.fingerprint or ""), np.uint8).astype(np.float32)
        has_contrast = len(blocks) and np.diff(blocks).std() >= _MIN_COPY_CONTRAST
        for peer, peer_blocks in peers:
            if peer.pixel_sha256 == field.pixel_sha256 or (
                has_contrast
                and len(peer_blocks)
                and (difference := blocks - peer_blocks) @ difference <= _MAX_COPY_ERROR**2 * len(blocks)
                and _have_equal_results(field, peer, keys)
            ):
                warning = f"It is a copy of {peer.image}, and counts once."
                field = field.model_copy(update={"duplicate_of": peer.image, "warnings": [*field.warnings, warning]})
                break
        else:
            peers.append((field, blocks))
            if (first := originals.setdefault(field.pixel_sha256, field)) is not field:
                warning = f"It has the same pixels as {first.image}, of the specimen {first.specimen}."
                field = field.model_copy(update={"warnings": [*field.warnings, warning]})
        marked.append(field)
    return _weigh_overlaps(marked)


def _weigh_overlaps(fields: Sequence[ImageResult]) -> list[ImageResult]:
    groups, updates = defaultdict(list), {}
    for field in fields:
        if field.landmarks and not field.duplicate_of and not field.cause:
            groups[field.specimen].append(field)
    for group in groups.values():
        shifts = _find_shifts(tuple(field.landmarks or "" for field in group))
        weights = compute_weights([(field.width, field.height) for field in group], shifts)
        for field, weight in zip(group, weights, strict=True):
            if weight < 1:
                updates[id(field)] = {"weight": round(weight, 4), "warnings": [*field.warnings, OVERLAPS]}
    return [field.model_copy(update={"landmarks": None} | updates.get(id(field), {})) for field in fields]


def _have_equal_results(first: ImageResult, second: ImageResult, keys: Sequence[str]) -> bool:
    shared_keys = [key for key in keys if key in first.estimates and key in second.estimates]
    pairs = [(first.estimates[key].number or 0, second.estimates[key].number or 0) for key in shared_keys]
    return all(math.isclose(*pair, rel_tol=_COPY_TOLERANCE) for pair in pairs)
