import json

import cv2
import numpy as np
import pytest
from helpers import IMAGE, command, messages_of

from endo_pose_nav.evaluation.depth_scores import depth_figures, evaluate_depth
from endo_pose_nav.io.footage import Footage
from endo_pose_nav.io.images import Decoder
from endo_pose_nav.pipeline.depth_maps import write_depth_maps
from endo_pose_nav.support.errors import NavError


@pytest.fixture(scope="module")
def images(short):
    return [Decoder().decode(message)[..., ::-1] for message in messages_of(short, IMAGE)]


def saved(folder, images):
    folder.mkdir(exist_ok=True)
    for name, image in images.items():
        (folder / name).write_bytes(cv2.imencode(name[name.rindex(".") :].lower(), image)[1].tobytes())
    return folder


def test_a_bags_depth_is_scored_against_its_truth(short, tmp_path):
    assert command("depth", short / "bag", "--out", tmp_path).stdout.startswith("60 depth maps")
    done = command("evaluate", tmp_path, short, "--out", tmp_path)
    figures = json.loads((tmp_path / "depth_evaluation.json").read_text())
    assert (figures["matched"], figures["estimate"]["abs_rel"] < 0.1) == (2, True)
    assert f"{figures['estimate']['abs_rel']:.4f}" in done.stdout
    assert len(list((tmp_path / "previews").iterdir())) == 60


def test_a_video_and_any_kind_of_image_give_the_same(images, config, tmp_path):
    first, size = images[0], images[0].shape[1::-1]
    video = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, size)
    for _ in range(3):
        video.write(first)
    video.release()
    beside_text = cv2.putText(np.pad(first, ((9, 20), (150, 4), (0, 0))), "ID 7", (5, 40), 0, 1, (255, 255, 255))
    kinds = {
        "plain.png": first,
        "größer 1.2.JPG": cv2.resize(first, None, fx=4, fy=4),
        "alpha.png": cv2.cvtColor(first, cv2.COLOR_BGR2BGRA),
        "deep.tif": first.astype(np.uint16) * 257,
        "text.png": beside_text,
    }
    folder = saved(tmp_path / "images", kinds)
    (folder / "._plain.png").write_text("what a Mac leaves")
    assert write_depth_maps(folder, config, tmp_path / "out") == 5
    assert write_depth_maps(tmp_path / "clip.avi", config, tmp_path / "out") == 3
    maps = {path.stem: np.load(path) for path in (tmp_path / "out").glob("*.npy")}
    assert len(maps) == len(list((tmp_path / "out" / "previews").iterdir())) == 8
    for name, image in kinds.items():
        depth = maps[name.rpartition(".")[0]]
        assert (depth.shape, depth.dtype, depth.min() > 0) == (image.shape[:2], np.float32, True)
    maps["text"], lit = maps["text"][9:-20, 150:-4], first.max(axis=2) > 25
    for depth in maps.values():
        assert depth_figures(cv2.resize(depth, size)[lit], maps["plain"][lit])["abs_rel"] < 0.04


def test_highlights_leave_no_mark(images, config, tmp_path):
    spots, rng = np.zeros(images[0].shape[:2], np.uint8), np.random.default_rng(0)
    for x, y in rng.integers(35, 95, (12, 2)):
        cv2.circle(spots, (int(x), int(y)), 1, 255, -1)
    folder = saved(tmp_path / "in", {"matt.png": images[0], "wet.png": np.maximum(images[0], spots[..., None])})
    write_depth_maps(folder, config, tmp_path)
    ratios = np.load(tmp_path / "wet.npy") / np.load(tmp_path / "matt.npy")
    assert np.median(ratios[spots > 0]) == pytest.approx(1, abs=0.05)


def test_images_are_taken_in_the_order_of_their_numbers(images, config, tmp_path):
    folder = saved(tmp_path / "in", {f"frame{n}.png": images[0] for n in (10, 9, 100)})
    assert [still.name for still in Footage(folder, config).windowed(96)] == ["frame9", "frame10", "frame100"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no images"),
        ({"a.png": b"no"}, "a.png is cut short"),
        ({"a.png": b""}, "a.png is cut short"),
        ({"a.png": b"", "a.jpg": b""}, "several images named a"),
    ],
)
def test_bad_footage_is_named_and_nothing_is_written(config, tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(NavError, match=message):
        write_depth_maps(tmp_path, config, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_broken_video_gets_one_line_and_none_of_ffmpegs(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"no")
    done = command("depth", tmp_path / "clip.mp4", "--out", tmp_path / "out")
    assert (done.returncode, done.stderr.count("\n"), "is no video" in done.stderr) == (1, 1, True)


def test_the_figures_of_a_known_error():
    figures = depth_figures(7 * np.array([5.0, 10, 30]), np.array([5.0, 10, 20]))
    expected = [0.5 / 3, 5 / 3, np.sqrt(100 / 3), np.log(1.5) / np.sqrt(3), 10 / 3, 0, 2 / 3]
    assert list(figures.values()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "depth", "message"),
    [("7", np.ones((4, 4)), "No map in"), ("0", np.ones((4, 5)), "has the shape"), ("0", np.eye(4), "no positive")],
)
def test_maps_that_do_not_fit_the_truth_are_refused(tmp_path, name, depth, message):
    np.save(tmp_path / f"{name}.npy", depth)
    with pytest.raises(NavError, match=message):
        evaluate_depth(tmp_path, saved(tmp_path / "depth", {"00000.png": np.ones((4, 4), np.uint16)}), tmp_path)
