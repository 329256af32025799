"""Two-class segmentation of a small image by a minimum cut, which prefers short boundaries that follow edges."""

import cv2
import numpy as np

_NEIGHBOURS = (
    (np.s_[:, :-1], np.s_[:, 1:], 1),
    (np.s_[:-1], np.s_[1:], 1),
    (np.s_[:-1, :-1], np.s_[1:, 1:], 2**0.5),
    (np.s_[:-1, 1:], np.s_[1:, :-1], 2**0.5),
)
_CAPACITY_STEPS = 16  # SciPy's flows are integers
_MIN_EDGE_COST = 0.15  # of a boundary along the sharpest edge, where one across a flat area costs 1 more
_EDGE_PERCENTILE = 80
_MIN_EDGE_CONTRAST = 0.1  # in Lab units, for images without noise


def cut_graph(evidence: np.ndarray, colours: np.ndarray, domain: np.ndarray, smoothness: float) -> np.ndarray:
    """The bool mask, within `domain`, that best follows `evidence`: log odds for being in it.

    `colours` is (rows, columns, 3) Lab. A boundary costs about `smoothness` times its length.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    count, smooth = evidence.size, cv2.GaussianBlur(colours, (0, 0), 0.7)
    nodes, source, sink = np.arange(count).reshape(evidence.shape), count, count + 1
    is_for, is_against = domain & (evidence > 0), domain & (evidence < 0)
    edges = [
        (np.full(is_for.sum(), source), nodes[is_for], evidence[is_for]),
        (nodes[is_against], np.full(is_against.sum(), sink), -evidence[is_against]),
    ]
    for first, second, length in _NEIGHBOURS:
        is_linked = domain[first] & domain[second]
        contrast = ((smooth[first] - smooth[second]) ** 2).sum(-1)[is_linked] / length**2
        typical = max(np.percentile(contrast, _EDGE_PERCENTILE) if contrast.size else 0, _MIN_EDGE_CONTRAST**2)
        costs = smoothness / length * (_MIN_EDGE_COST + np.exp(-contrast / (2 * typical)))
        starts, ends = nodes[first][is_linked], nodes[second][is_linked]
        edges += [(starts, ends, costs), (ends, starts, costs)]
    starts, ends, capacities = map(np.concatenate, zip(*edges, strict=True))
    graph = csr_array((np.rint(_CAPACITY_STEPS * capacities).astype(np.int32), (starts, ends)), (count + 2,) * 2)
    residual = graph - maximum_flow(graph, source, sink).flow
    residual.eliminate_zeros()
    is_reached = np.zeros(count + 2, bool)
    is_reached[breadth_first_order(residual, source, return_predecessors=False)] = True
    return is_reached[:count].reshape(evidence.shape)
