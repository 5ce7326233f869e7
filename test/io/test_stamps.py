import pytest

from endo_pose_nav.io.stamps import StampGuard
from endo_pose_nav.support.errors import BadMessageError


def test_one_wild_stamp_is_dropped_but_a_jump_is_followed():
    guard = StampGuard()
    assert not guard.has_jumped_back(100.0, 0.0)
    for wild in (1e9, 0.0):
        with pytest.raises(BadMessageError):
            guard.has_jumped_back(wild, 0.1)
        assert not guard.has_jumped_back(100.1, 0.1)
    assert not guard.has_jumped_back(130.0, 30.0)  # a pause
    with pytest.raises(BadMessageError):
        guard.has_jumped_back(50.0, 30.1)
    assert guard.has_jumped_back(50.1, 30.2)
