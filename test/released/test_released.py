"""What users stored with a released version opens whole."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import command, errors_mm, frames
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.config.settings import AirwayConfig, dotted
from endo_pose_nav.config.sources import load_config
from endo_pose_nav.evaluation.evaluate import evaluate
from endo_pose_nav.geometry.poses import from_row
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.calibration import configured_camera
from endo_pose_nav.io.itk import read_registration
from endo_pose_nav.networks.inference import local_networks
from endo_pose_nav.pipeline.replay import replay

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["0.1.0", "0997819"])
def release(request, monkeypatch):
    """The small files here, and the outside data's full ones. Each is the working folder."""
    is_ours = "." in request.param
    folder = (Path(__file__).parent if is_ours else request.getfixturevalue("shared") / "released") / request.param
    monkeypatch.chdir(folder)
    return folder


def test_every_setting_keeps_its_value(release):
    for name in ("case.yaml", "scope.yaml", "results/config.yaml"):
        stored = dotted(yaml.safe_load((release / name).read_text()))
        assert stored.items() <= dotted(load_config(release / name).model_dump()).items()
    camera, lens = configured_camera(load_config(release / "scope.yaml")), yaml.safe_load(Path("lens.yaml").read_text())
    assert camera.matrix.ravel().tolist() == lens["camera_matrix"]["data"]
    assert list(camera.distortion) == lens["distortion_coefficients"]["data"]


def test_every_recorded_message_is_read_with_todays_definitions(release):
    types, metadata = get_typestore(Stores.ROS2_JAZZY), yaml.safe_load(Path("recorded/metadata.yaml").read_text())
    for file in ROOT.glob("msg/*.msg"):
        types.register(get_types_from_msg(file.read_text(), f"endo_pose_nav/msg/{file.stem}"))
    with read_bag(release / "recorded") as bag:
        read = {(r.topic, n): types.deserialize_cdr(r.data, r.kind) for n, r in enumerate(bag.records(bag.kinds))}
    assert len(read) == metadata["rosbag2_bagfile_information"]["message_count"]
    assert {"/navigation/status", "/navigation/guidance"} <= {topic for topic, _ in read}


@pytest.mark.parametrize("release", ["0.1.0"], indirect=True)
def test_a_recording_replays_with_its_registration_and_an_airway_keeps_its_hash(release, tmp_path):
    assert load_surface(AirwayConfig(path="airway.ply")).hash == "288c1dc58a0ccaa0"
    row = load_config(Path("case.yaml")).transforms.ct_from_tracker
    assert read_registration(Path("case.tfm")).ct_from_tracker == pytest.approx(from_row(row), abs=1e-7)
    config = load_config(Path("results/config.yaml"), flags={"transforms.ct_from_tracker": row})
    replay(release / "recorded", config, tmp_path)
    errors = errors_mm(tmp_path / "refined.tum", Path("truth.tum"))
    assert (len(errors), errors.mean() < 0.6) == (30, True)
    assert frames(release / "results")[0].keys() <= frames(tmp_path)[0].keys()
    assert evaluate(release / "results", release, tmp_path).matched == 30


@pytest.mark.parametrize("release", ["0.1.0"], indirect=True)
def test_weights_answer_as_they_did(release):
    networks = local_networks(load_config(None, ["networks.weights=weights", "networks.device=cpu"]))
    expected, radii = json.loads(Path("weights/answers.json").read_text()), np.hypot(*(np.indices((96, 96)) - 45.0))
    picture = (20 + 3 * radii[..., None] * [1, 0.6, 0.5]).astype("u1")
    pair = {
        "pictures": np.stack([picture, np.roll(picture, 3, 0)]),
        "depth": 0.3 / (radii + 5),
        "lens": np.r_[1, 1, 0, 0, 0],
    }
    depth = networks("depth", {"pictures": picture[None]})["depths"][0, ::32, ::32]
    assert depth == pytest.approx(np.array(expected["depth"]), rel=2e-3)
    assert networks("offset", pair)["second_from_first"] == pytest.approx(np.array(expected["offset"]), abs=1e-4)


def test_the_version_is_the_changelogs_first():
    version = command("--version").stdout.split()[-1]
    assert f"<version>{version}</version>" in (ROOT / "package.xml").read_text()
    assert (ROOT / "CHANGELOG.md").read_text().partition("\n## ")[2].startswith(version)
