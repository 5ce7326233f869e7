import cv2
import numpy as np
import pytest

from endo_pose_nav.frontend.field_of_view import FieldOfViewFinder


@pytest.mark.parametrize("shape", ["round", "octagon"])
def test_the_field_is_found_beside_text_and_round_a_dark_lumen(shape):
    y, x = np.abs(np.indices((360, 640)) - np.reshape([180, 420], (2, 1, 1)))
    field = np.hypot(x, y) < 160 if shape == "round" else (np.maximum(x, y) < 160) & (x + y < 230)
    image = np.where(field & (np.hypot(x, y) > 60), 140, 16).astype(np.uint8)[..., None].repeat(3, axis=2)
    cv2.putText(image, "ID 12345", (10, 60), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)
    finder = FieldOfViewFinder()
    assert finder.update(np.full_like(image, 16)) is None
    found = finder.update(image)
    assert finder.update(image) is found
    found = cv2.resize(found.astype(np.uint8), (640, 360)) > 0
    assert not (found & ~field).any()
    assert found.sum() > 0.93 * field.sum()


def test_a_panel_that_touches_the_field_is_left_out():
    rng = np.random.default_rng(0)
    tissue = cv2.resize(rng.integers(100, 220, (8, 8, 3), np.uint8), (200, 200))
    panel = cv2.blur(rng.integers(20, 60, (200, 150, 3), np.uint8), (9, 9))
    panel[:, 100:] = 0
    assert FieldOfViewFinder().update(np.hstack([tissue, panel])).mean() == pytest.approx(200 / 350, abs=0.03)
