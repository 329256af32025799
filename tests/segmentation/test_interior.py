import cv2
import numpy as np

from nital.segmentation.hybrid.interior import compute_edge_distance, find_interior_positions


def test_rim_of_a_texture_leads_into_the_texture_and_not_to_the_smooth_phase():
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 1, (200, 200)).astype(np.float32), (0, 0), 0.8)
    grey = np.where(np.arange(200) < 100, 0, texture).astype(np.float32)
    positions = np.stack(np.meshgrid(np.arange(200), [95, 103], indexing="ij")).reshape(2, -1)
    columns = find_interior_positions(compute_edge_distance(grey), positions)[1].reshape(200, 2)
    assert (columns[:, 0] < 95).all()
    assert np.mean(columns[:, 1] > 103) > 0.6
