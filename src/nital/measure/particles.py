"""The separate particles of each phase."""

from collections.abc import Iterator

import numpy as np

from nital.measure.bands import Labels, iter_padded_bands
from nital.measure.components import group_linked, label_components
from nital.measure.regions import Regions


def iter_particles(labels: Labels) -> Iterator[tuple[np.ndarray, Regions]]:
    """The eight-connected components of every phase, band by band: the label of each, and their regions."""
    unfinished, unfinished_phases = Regions.empty(0), np.zeros(0, np.int32)
    last_row = np.zeros(0, np.intp)  # the unfinished particle at each pixel above the band, or -1
    for rows, band in iter_padded_bands(labels):
        band[1:-1], phases = label_components(band[1:-1])
        band[[0, -1]] = np.minimum(band[[0, -1]], 0)
        regions = Regions.empty(len(phases))
        regions.add(band, rows.start)
        regions, phases = regions[1:], phases[1:]
        first_row, next_row = (np.maximum(band[row], 0) - 1 for row in (1, -2))
        if held := len(unfinished):
            phases = np.concatenate([unfinished_phases, phases])
            groups = group_linked(
                len(phases), _link_rows(last_row, np.where(first_row < 0, -1, first_row + held), phases)
            )
            both = Regions(np.vstack([unfinished.sums, regions.sums]), np.vstack([unfinished.reach, regions.reach]))
            regions, phases = both.merge(groups), phases[np.unique(groups, return_index=True)[1]]
            next_row = np.where(next_row < 0, -1, groups[next_row + held])
        continues = np.zeros(len(regions), bool)
        continues[next_row[next_row >= 0]] = rows.stop < labels.shape[0]
        yield phases[~continues], regions[~continues]
        unfinished, unfinished_phases = regions[continues], phases[continues]
        last_row = np.append(np.cumsum(continues) - 1, -1)[next_row]


def _link_rows(upper: np.ndarray, lower: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Pairs of particles of one phase that touch between two rows, each of which has -1 at both ends."""
    pairs = np.concatenate([np.column_stack([upper, np.roll(lower, shift)]) for shift in (-1, 0, 1)])
    pairs = pairs[(pairs >= 0).all(axis=1)]
    return pairs[phases[pairs[:, 0]] == phases[pairs[:, 1]]]
