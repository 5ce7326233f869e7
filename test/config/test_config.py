from pathlib import Path

import pytest

from endo_pose_nav.config.settings import DEFAULTS, Config
from endo_pose_nav.config.sources import load_config, read_settings
from endo_pose_nav.support.errors import NavError


def test_the_commented_file_gives_every_default():
    path = Path(__file__).parents[2] / "config" / "navigation.yaml"
    wanted = {key: value for key, value in DEFAULTS.items() if value is not None and key.count(".") < 2}
    assert read_settings(path) == wanted  # the estimator's groups are explained where they are defined


def test_flags_beat_assignments_which_beat_the_file(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_bytes(b"\xef\xbb\xbfalign:\r\n  grid: 48\r\nlimits.bound_mm: 40\r\nairway: {path: a}\r\ncues:\r\n")
    config = load_config(path, ["align.grid=96", "airway.path=b", "frames.prefix=007"], {"airway.path": "c"})
    assert (config.align.grid, config.limits.bound_mm, config.airway.path, config.frames.prefix) == (96, 40, "c", "007")


def test_a_saved_configuration_loads_unchanged(tmp_path):
    config = load_config(None, ["transforms.ct_from_tracker=[1e-5,0,0,0,0,0,1]", "airway.path=é: #.ply"])
    (tmp_path / "c.yaml").write_text(config.to_yaml(), encoding="utf-8")
    assert load_config(tmp_path / "c.yaml") == config != Config()


def test_only_our_own_sections_of_a_robots_file_count(tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text(
        "/**:\n  ros__parameters: {use_sim_time: false, limits.bound_mm: 40}\n"
        "arm:\n  ros__parameters: {publish_frequency: 50}\n"
        "/left/localizer:\n  ros__parameters: {align.grid: 48, autostart: true}\n"
        "right:\n  localizer:\n    ros__parameters: {frames.prefix: r_}\n"
    )
    assert read_settings(path, "left") == {"limits.bound_mm": 40, "align.grid": 48}
    assert read_settings(path, "/right") == {"limits.bound_mm": 40, "frames.prefix": "r_"}
    with pytest.raises(NavError, match="several stacks: /left, /right"):
        read_settings(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("align:\n  gird: 3", "Unknown setting 'align.gird'. The nearest are align.grid"),
        ("align.grid: 3", "align.grid=3"),
        ("limits.bound_mm: .nan", "finite"),
        ("transforms.ct_from_tracker: [0, 0, 0, 0, 0, 0, 0]", "unit quaternion"),
        ("align: {grid: 48}\nalign: {enabled: true}", "line 2: the key align stands twice"),
        ("/**:\n  ros__parameters: {align.grid: 48}\nlocalizer:\n  ros__parameters: {align.grid: 64}", "twice"),
        (
            "localiser:\n  ros__parameters: {align.grid: 48}",
            "nothing for /localizer or /renderer or /inference, only localiser",
        ),
        ("frames.refined: /endoscope_optical", "a name that no other frame has"),
        ("align:\n\tgrid: 48", "line 2"),
        ("align:\n  grid:48", "with the space"),
        ("- 1", "key: value"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(NavError, match=message):
        load_config(tmp_path / "c.yaml")


def test_a_new_registration_or_target_is_not_tied_to_the_old_ones_airway(tmp_path):
    old = load_config(None, ["transforms.ct_from_tracker=[0,0,0,0,0,0,1]", "guidance.target_mm=[1,2,3]"]).tied_to("12")
    (path := tmp_path / "c.yaml").write_text(old.to_yaml())
    assert load_config(path) == old.tied_to("34") == old
    config = load_config(path, flags={"guidance.target_mm": [4, 5, 6]})
    assert (config.transforms.airway_hash, config.guidance.airway_hash) == ("12", "")


@pytest.mark.parametrize("setting", ["output.view_rate_hz=1e-12", "networks.timeout_s=1e300", "tracker.error_mm=1e200"])
def test_values_that_no_timer_or_filter_can_take_are_refused(setting):
    with pytest.raises(NavError, match="Bad setting"):
        load_config(None, [setting])
