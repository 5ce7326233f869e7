"""The real nodes, each in its own process, over DDS on this host."""

import math
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
import yaml

# ruff: noqa: E402
rclpy = pytest.importorskip("rclpy")
pytest.importorskip("endo_pose_nav.msg")

from geometry_msgs.msg import Point, PointStamped, PoseStamped, PoseWithCovarianceStamped
from helpers import IMAGE, INFO, POSE, command, errors_mm, frames, messages_of, rewritten, unregistered
from live import Graph, Robot
from nav_msgs.msg import Path
from rigs import in_an_array
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from endo_pose_nav.airway.loading import save_surface
from endo_pose_nav.geometry.frames import FrameTree
from endo_pose_nav.geometry.poses import MM, to_row
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.messages import camera_of, pose_of, stamp_of
from endo_pose_nav.io.recorded import SETTINGS, recorded_settings
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.msg import Guidance, NavigationStatus
from endo_pose_nav.nodes.common import conversions, topics
from endo_pose_nav.nodes.common.programs import Program, programs, shared_file
from endo_pose_nav.pipeline.replay import replay

TRACKING, LOST = NavigationStatus.TRACKING, NavigationStatus.LOST
PATIENT = {"limits.confirmation_age_s": 2, "networks.timeout_s": 10}  # so that a busy machine is still `tracking`


@pytest.fixture
def graph():
    with ExitStack() as stack:
        yield Graph(stack)


def test_the_demo_matches_replay(recording, replayed, config, tmp_path):
    truth = recording / "truth.tum"
    done = command(
        "demo", "--bag", recording / "bag", "--airway", config.airway.path, "--truth", truth, "--out", tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert len(read_tum(tmp_path / "tf.tum").stamps) >= 0.98 * len(messages_of(recording, POSE))
    live, offline = (errors_mm(out / "refined.tum", truth) for out in (tmp_path, replayed))
    # Until the first search ends, /tf carries the tracker's error, and how long that is depends on the machine.
    tracking = np.array([row["state"] == "tracking" for row in frames(tmp_path) if row["state"] != "lost"])
    assert tracking.mean() > 0.5
    assert live[tracking].mean() == pytest.approx(offline.mean(), abs=0.3)
    assert f"from /tf: {live.mean():.2f} mm" in done.stdout
    assert (tmp_path / "report.html").exists()
    assert "navigation/guidance led through" in done.stdout


def test_outputs_follow_the_contract_and_a_recording_plays_again(graph, short, config, scene, tmp_path):
    def with_nans(topic, index, message):
        if topic == POSE and index == 60:
            message.pose.position.z = np.nan
        if topic == IMAGE:
            message.header.stamp.nanosec += 77  # which no float of today's seconds holds
        return [(topic, message)]

    tfs, poses = graph.listen(TFMessage, "/tf"), graph.listen(PoseWithCovarianceStamped, topics.POSE)
    paths = graph.listen(Path, f"{topics.PATH}/refined")
    depths, infos = (
        graph.listen(Image, f"{topics.VIRTUAL}/depth"),
        graph.listen(CameraInfo, f"{topics.VIRTUAL}/camera_info"),
    )
    pairs, markers = graph.listen(Image, topics.COMPARISON), graph.listen(MarkerArray, topics.MARKERS, topics.LATCHED)
    seen, masks = graph.listen(Image, f"{topics.DEPTH}/image"), graph.listen(Image, topics.ATTENTION)
    stack = programs(
        config.changed(PATIENT), str(rewritten(short, tmp_path / "bag", with_nans)), str(tmp_path / "again")
    )
    running = graph.start(stack, "renderer", "localizer", "inference", "record")
    graph.until(lambda: markers and graph.statuses)
    player = graph.start(stack, "play")["play"]
    graph.until(lambda: player.poll() is not None)
    graph.until(lambda: graph.statuses[-1].state == LOST and graph.report("inference")["depth (ms)"])
    graph.until(lambda: graph.report()["tracker skipped"] and POSE in graph.report("record")["topics"])
    for _ in range(2):  # as under ros2 launch, where the terminal's signal is followed by the launcher's
        running["record"].send_signal(signal.SIGINT)
    assert (player.returncode, running["record"].wait(30)) == (0, 0)

    stamps = [stamp_of(message.transforms[0]) for message in tfs]
    assert (np.diff(stamps) > 0).all()
    assert stamps == [stamp_of(pose) for pose in poses] == [stamp_of(s) for s in graph.statuses if s.state != LOST]
    assert (graph.statuses[-1].state, graph.statuses[-1].airway_hash) == (LOST, scene.surface.hash)
    assert np.linalg.eigvalsh(np.reshape(poses[-1].pose.covariance, (6, 6))).min() > 0

    # The drivers' own camera frame, looked up in ct_refined, is the refined pose.
    tree, sample = FrameTree(), messages_of(short, POSE)[-1]
    for link in messages_of(short, "/tf_static")[0].transforms + tfs[-1].transforms:
        tree.add(link.header.frame_id, link.child_frame_id, pose_of(link))
    tree.add("em_tracker", "em_sensor", pose_of(sample))
    refined = tree.lookup("ct", "endoscope_refined", 0)
    assert tree.lookup("ct_refined", "endoscope_optical", 0)[:3, 3] == pytest.approx(refined[:3, 3], abs=0.6 * MM)
    assert tree.lookup("ct", "endoscope_optical", 0)[:3, 3] != pytest.approx(refined[:3, 3], abs=1.5 * MM)

    assert (depths[-1].encoding, depths[-1].width, pairs[-1].width) == ("32FC1", infos[-1].width, 2 * infos[-1].width)
    assert 2 * MM < np.nanmedian(np.frombuffer(depths[-1].data, np.float32)) < 30 * MM
    assert (seen[-1].encoding, seen[-1].width, masks[-1].encoding) == ("32FC1", infos[-1].width, "rgb8")
    own, virtual = (np.frombuffer(m.data, np.float32) for m in (seen[-1], depths[-1]))
    assert np.nanmedian(own / virtual) == pytest.approx(1, abs=0.25)
    filmed = {(m.header.stamp.sec, m.header.stamp.nanosec) for m in messages_of(tmp_path, IMAGE)}
    assert {(m.header.stamp.sec, m.header.stamp.nanosec) for m in pairs + seen + masks} <= filmed
    assert len(markers[0].markers[0].points) > 30_000
    assert len(paths[-1].poses) > 2
    assert "nan" in graph.report()["tracker skipped"]
    assert graph.report("renderer")["airway"] == scene.surface.hash

    with read_bag(tmp_path / "again") as bag:
        assert {"/tf", "/navigation/status", "/navigation/pose", "/navigation/guidance"} < set(bag.kinds)
    for name in ("bag", "again"):
        replay(tmp_path / name, config, tmp_path / f"{name}.out")
    difference = errors_mm(tmp_path / "again.out" / "refined.tum", tmp_path / "bag.out" / "refined.tum")
    assert (len(difference), difference.mean() < 0.2) == (60, True)

    running["localizer"].send_signal(signal.SIGINT)
    graph.until(lambda: running["localizer"].poll() == 0)
    tfs, statuses = graph.listen(TFMessage, "/tf"), graph.listen(NavigationStatus, topics.STATUS)
    samples = graph.listen(PoseStamped, POSE)
    for kind, topic in ((CompressedImage, IMAGE), (CameraInfo, INFO), (TFMessage, "/tf_static")):
        graph.listen(kind, topic)
    player = graph.start([Program("play", {"bag": str(tmp_path / "again"), "wait_for": "test"}, True)])["play"]
    graph.until(lambda: player.poll() is not None)
    assert (player.returncode, len(samples) > 50, tfs, statuses) == (0, True, [], [])


def test_a_new_patient_needs_no_relaunch(graph, config, scene, tmp_path):
    def registration():
        transforms = yaml.safe_load(announced[-1].data)["transforms"]
        return transforms["ct_from_tracker"], transforms["airway_hash"]

    row, announced = [0.1, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0], graph.listen(String, SETTINGS, topics.LATCHED)
    graph.start(programs(config.changed({"transforms.ct_from_tracker": row})), "localizer")
    graph.until(lambda: graph.statuses and announced)
    assert registration() == (row, scene.surface.hash)
    assert "network:=lan" in graph.statuses[-1].reason
    assert (graph.statuses[-1].state, graph.statuses[-1].airway_hash) == (LOST, scene.surface.hash)
    assert re.match(f"no_tracker: .*{POSE}", graph.statuses[-1].reason)
    assert not graph.transition("configure")  # as a lifecycle manager would ask of a node that started by itself
    assert not graph.set_parameter("limits.bound_mm", "banana")
    assert graph.set_parameter("transforms.ct_from_tracker", row)  # as `ros2 param load` would, for this patient
    count = graph.statuses[-1].relocalizations
    assert graph.transition("deactivate")
    assert graph.set_parameter("airway.path", str(tmp_path / "next.ply"))
    assert not graph.transition("activate")  # not with the last patient's airway
    assert graph.transition("cleanup")
    assert not graph.transition("configure")
    graph.until(lambda: graph.statuses[-1].reason == "inactive: the localizer is inactive")
    save_surface(scene.surface.widened(0.2 * MM), tmp_path / "next.ply")
    assert graph.transition("configure")
    assert graph.transition("activate")
    graph.until(lambda: graph.statuses[-1].airway_hash != scene.surface.hash)
    assert graph.statuses[-1].relocalizations > count
    graph.until(lambda: registration() == ([], ""))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGHUP])
def test_the_recorder_loses_nothing_that_is_a_second_old(graph, short, config, tmp_path, ending):
    stack = programs(config.changed({"tracker.lag_s": 0.125}), record=str(tmp_path / "bag"))
    recorder = graph.start(stack, "record")["record"]
    video = graph.node.create_publisher(CompressedImage, IMAGE, topics.LOSSLESS)
    graph.until(video.get_subscription_count)
    graph.until(lambda: IMAGE in graph.report("record")["topics"])
    for _ in range(20):
        video.publish(CompressedImage(format="jpeg", data=bytes(99)))
    assert video.wait_for_all_acked()
    time.sleep(1)
    recorder.send_signal(ending)
    assert recorder.wait(30) == (0 if ending == signal.SIGHUP else -ending)
    with read_bag(tmp_path / "bag") as bag:
        assert (bag.count([IMAGE]), recorded_settings(bag, {})["tracker.lag_s"]) == (20, 0.125)


def test_a_bag_loops_and_its_rigid_array_needs_no_drivers_types(graph, short, tmp_path):
    bag = rewritten(short, tmp_path / "bag", in_an_array("em_tracker"))
    samples, expected = graph.listen(PoseStamped, POSE), messages_of(short, POSE)[0]
    graph.start([Program("play", {"bag": str(bag), "rate": 20.0, "loop": True}, True)])
    graph.until(lambda: sum(stamp_of(sample) == stamp_of(expected) for sample in samples) >= 3)
    first = next(sample for sample in samples if stamp_of(sample) == stamp_of(expected))
    assert (first.header.frame_id, pose_of(first)) == ("em_tracker", pytest.approx(pose_of(expected)))


@pytest.mark.parametrize(
    ("parameter", "message"), [("airway.path:=/no/such.ply", "does not exist"), ("align.gird:=48", "align.grid")]
)
def test_a_node_that_cannot_start_says_why_in_one_line(graph, parameter, message):
    words = [sys.executable, "-m", "endo_pose_nav.nodes.localizer", "--ros-args", "-p", parameter]
    done = subprocess.run(words, capture_output=True, text=True, check=False, timeout=120)
    lines = [line for line in done.stderr.splitlines() if "[rcl]" not in line]
    assert (done.returncode, len(lines), message in lines[0]) == (1, 1, True)


def test_the_example_controller_reaches_its_target_and_stops_when_in_doubt(graph, recording, config, scene, tmp_path):
    truth = read_tum(recording / "truth.tum").poses
    start, target = truth[0], truth[np.linalg.norm(truth[:, :3, 3] - truth[0, :3, 3], axis=1) < 12 * MM][-1, :3, 3]
    robot = Robot(graph, scene, camera_of(messages_of(recording, INFO)[0]), start)
    localizer = graph.start(programs(config.changed({"airway.wall_offset_mm": 0})), "localizer")["localizer"]
    graph.start([Program("example_controller", {"target_mm": (target / MM).tolist()}, True)])

    def stops(interrupt, resume):
        graph.until(lambda: np.any(robot.velocity))
        interrupt()
        graph.until(lambda: robot.is_held)
        resume()
        return np.linalg.norm(robot.pose[:3, 3] - target) > 2 * MM

    assert stops(lambda: setattr(robot, "blind", True), lambda: setattr(robot, "blind", False))
    assert stops(lambda: setattr(robot, "silent", True), lambda: setattr(robot, "silent", False))
    assert stops(lambda: localizer.send_signal(signal.SIGSTOP), lambda: localizer.send_signal(signal.SIGCONT))
    graph.until(lambda: np.linalg.norm(robot.pose[:3, 3] - target) < 1.5 * MM)
    graph.following(robot.commands, 75)
    assert np.linalg.norm(robot.pose[:3, 3] - target) < 1.5 * MM  # the tracker alone is 5.4 mm off

    count, robot.blind = graph.statuses[-1].relocalizations, True
    assert graph.call(Trigger, topics.RESET).success
    graph.until(lambda: graph.statuses[-1].relocalizations > count and graph.statuses[-1].error_bound_mm > 20)

    # The next patient: the registration that is latched on tf, and the controller's target, were the last one's.
    robot.blind, robot.pose = False, start.copy()
    assert graph.transition("deactivate")
    save_surface(scene.surface.widened(0.05 * MM), tmp_path / "next.ply")
    assert graph.set_parameter("airway.path", str(tmp_path / "next.ply"))
    assert graph.transition("activate")
    graph.until(lambda: "an earlier airway" in graph.statuses[-1].reason)
    assert graph.transition("deactivate")
    assert graph.set_parameter("transforms.ct_from_tracker", to_row(robot.registration).tolist())
    assert graph.transition("activate")
    graph.following(graph.statuses, 20, lambda status: status.state == TRACKING)
    assert robot.is_held
    assert graph.set_parameter("target_mm", (target / MM).tolist(), "example_controller")
    graph.until(lambda: np.any(robot.velocity))


def test_the_pose_outlives_an_inference_node_that_hangs_or_dies(graph, recording, config, scene):
    Robot(graph, scene, camera_of(messages_of(recording, INFO)[0]), read_tum(recording / "truth.tum").poses[0])
    stack = programs(config.changed({"airway.wall_offset_mm": 0}))
    inference = graph.start(stack, "localizer", "inference")["inference"]

    def tracks(with_depth):
        graph.until(lambda: graph.statuses and ("depth" in graph.statuses[-1].cues) == with_depth)
        graph.until(lambda: graph.statuses[-1].state == TRACKING)
        later = graph.following(graph.statuses, 20, lambda s: s.state == TRACKING and ("depth" in s.cues) == with_depth)
        return all(s.state != LOST or s.reason.startswith("no_tracker") for s in later)  # the test's robot may stall

    assert tracks(with_depth=True)
    inference.send_signal(signal.SIGSTOP)
    assert tracks(with_depth=False)
    inference.send_signal(signal.SIGCONT)
    assert tracks(with_depth=True)
    inference.kill()
    assert tracks(with_depth=False)
    assert graph.statuses[-1].cues == ["shading"]
    graph.until(lambda: "inference node" in graph.report()["message"])


@pytest.fixture
def robot_at(graph, recording, scene):
    truth, camera = read_tum(recording / "truth.tum").poses, camera_of(messages_of(recording, INFO)[0])
    return lambda row, prefix="": Robot(graph, scene, camera, truth[row], prefix)


def none_is_wrong(statuses, robot):
    return all(math.dist(pose_of(s)[:3, 3], robot.pose[:3, 3]) < 3 * MM for s in statuses if s.state == TRACKING)


def test_each_node_may_be_killed_and_each_input_paused_and_ctrl_c_ends_them_cleanly(graph, robot_at, config, capfd):
    robot, stack = robot_at(0), programs(config.changed({"airway.wall_offset_mm": 0}))
    guidance = graph.listen(Guidance, topics.GUIDANCE)
    running, statuses = graph.start(stack), graph.statuses

    def whole_again():
        graph.following(statuses, 1, lambda status: status.state == TRACKING and "depth" in status.cues)
        graph.following(guidance, 1)

    whole_again()
    for name in ("renderer", "inference", "localizer"):
        running[name].kill()
        running[name].wait()
        if name != "localizer":
            graph.following(
                statuses, 10, lambda s, n=name: s.state == TRACKING and ("depth" in s.cues) == (n != "inference")
            )
        running |= graph.start(stack, name)
        whole_again()

    for source, topic in (("video", "/endoscope/image_raw"), ("tracker", POSE)):
        robot.paused, paused = source, time.time()
        graph.until(lambda topic=topic: f"{topic} has been silent" in graph.report()["message"])
        graph.following(statuses, 5, lambda status, code=f"no_{source}:": status.reason.startswith(code))
        last = max(stamp_of(status) for status in statuses if status.state == TRACKING)
        assert last <= paused + config.limits.confirmation_age_s
        robot.paused = ""
        whole_again()
    assert none_is_wrong(statuses, robot)

    for process in running.values():
        process.send_signal(signal.SIGINT)
    assert [process.wait(30) for process in running.values()] == [0, 0, 0]
    assert "Traceback" not in capfd.readouterr().err


def test_two_stacks_keep_apart_and_one_finds_its_topics_by_itself(graph, robot_at, config):
    plain = PATIENT | {"cues.depth": False, "cues.daapnet": False, "airway.wall_offset_mm": 0}
    robots, statuses = {"left": robot_at(0, "left/")}, {}
    for side, row in (("left", 0), ("right", 150)):
        named = {f"topics.{role}": f"/{side}{topic}" for role, topic in config.topics} if side == "right" else {}
        robots[side] = robots.get(side) or robot_at(row, f"{side}/")
        statuses[side] = graph.listen(NavigationStatus, f"{side}/{topics.STATUS}")
        graph.start(
            programs(config.changed(plain | named | {"frames.prefix": f"{side}/"})), "localizer", namespace=side
        )
        graph.until(lambda heard=statuses[side]: heard and heard[-1].state == TRACKING)
    statuses["left"].clear()
    graph.until(lambda: sum(status.state == TRACKING for status in statuses["left"]) > 20)
    for side, robot in robots.items():
        assert none_is_wrong(statuses[side], robot)
        assert {status.child_frame_id for status in statuses[side]} == {f"{side}/endoscope_refined"}
    assert not graph.statuses


def test_guidance_follows_a_click_and_its_mark_goes_when_in_doubt(graph, recording, config, scene, tmp_path):
    def marked(overlay=None):
        pixels = np.frombuffer((overlay or overlays[-1]).data, np.uint8).reshape(-1, 3)
        return (pixels == (60, 255, 90)).all(axis=1).any() or ((pixels[:, 1] > 200) & (pixels[:, 0] < 130)).any()

    truth = read_tum(recording / "truth.tum").poses
    robot = Robot(graph, scene, camera_of(messages_of(recording, INFO)[0]), truth[0])
    guidance, overlays = graph.listen(Guidance, topics.GUIDANCE), graph.listen(Image, topics.OVERLAY)
    routes = graph.listen(MarkerArray, topics.ROUTE, topics.LATCHED)
    graph.start(programs(config.changed({"airway.wall_offset_mm": 0})), "localizer", "renderer")
    graph.until(lambda: guidance and guidance[-1].state == TRACKING and overlays)
    assert (guidance[-1].has_route, guidance[-1].branch >= 0, guidance[-1].to_wall_mm > 1) == (False, True, True)
    assert not marked()

    clicks, (x, y, z) = graph.node.create_publisher(PointStamped, topics.CLICK, topics.OUTPUT), truth[-1, :3, 3]
    graph.until(clicks.get_subscription_count)
    for frame, point in (("ct", Point(x=x, y=y, z=z)), ("map", Point())):
        clicks.publish(PointStamped(header=conversions.header(0, frame), point=point))
    graph.until(lambda: guidance[-1].has_route and marked() and len(routes[-1].markers) > 2)
    assert guidance[-1].to_target_mm == pytest.approx(np.linalg.norm(truth[-1, :3, 3] - truth[0, :3, 3]) / MM, abs=1.5)
    assert (guidance[-1].wrong_branch, guidance[-1].steer_in_camera.z > 0.7) == (False, True)

    for fault in ("blind", "silent"):
        graph.until(marked)
        setattr(robot, fault, True)
        graph.until(lambda: guidance[-1].state != TRACKING and not marked())
        count = len(overlays)
        graph.following(guidance, 8)
        assert not any(map(marked, overlays[count:]))
        setattr(robot, fault, False)

    assert not graph.set_parameter("guidance.target_mm", [900.0, 0.0, 0.0], "renderer")
    assert not graph.set_parameter("output.view_rate_hz", 1e-12, "renderer")
    clicks.publish(PointStamped(header=conversions.header(0, "ct"), point=Point(x=0.9)))
    assert {(m.has_route, m.target.x) for m in graph.following(guidance, 15)} == {(True, guidance[-1].target.x)}
    assert guidance[-1].target.x == pytest.approx(x)

    assert graph.transition("deactivate", "renderer")
    save_surface(scene.surface.widened(0.2 * MM), tmp_path / "next.ply")
    assert graph.set_parameter("airway.path", str(tmp_path / "next.ply"), "renderer")
    assert graph.transition("activate", "renderer")
    graph.until(lambda: not guidance[-1].has_route)  # the target was the last patient's


def test_the_live_graph_is_checked_and_registered(graph, recording, config, tmp_path):
    stack = programs(config.changed(PATIENT | {"cues.depth": False, "cues.daapnet": False}))
    graph.start(stack, "localizer")
    graph.until(lambda: graph.statuses)
    assert "moved only 0 mm" in graph.call(Trigger, topics.REGISTER).message

    words = [sys.executable, "-m", "endo_pose_nav.cli.main", "check", "--airway", config.airway.path, "--seconds", "4"]
    player = [
        Program(
            "play",
            {"bag": str(rewritten(recording, tmp_path / "bag", unregistered)), "wait_for": "localizer check"},
            True,
        )
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as check:
        player = graph.start(player)["play"]
        graph.until(lambda: player.poll() is not None)
        assert re.search(r"CompressedImage at (29|30)\.\d Hz(.|\n)*CHANGE +registration", check.stdout.read())
    assert re.match("no_transform: .*`register` finds it", graph.statuses[-1].reason)

    answer = graph.call(Trigger, topics.REGISTER)
    assert answer.success, answer.message
    player = graph.start([Program("play", {"bag": str(tmp_path / "bag"), "wait_for": "localizer"}, True)])["play"]
    graph.until(lambda: graph.statuses[-1].state == TRACKING)
    stamps, poses = read_tum(recording / "truth.tum")
    true = poses[np.abs(stamps - stamp_of(graph.statuses[-1])).argmin(), :3, 3]
    assert pose_of(graph.statuses[-1])[:3, 3] == pytest.approx(true, abs=2 * MM)


def test_rviz_shows_only_topics_that_we_publish():
    shown = set(re.findall(r"Value: (navigation/\S+)", shared_file("config", "navigation.rviz").read_text()))
    images = {topics.COMPARISON, topics.ATTENTION, f"{topics.DEPTH}/image", topics.OVERLAY}
    assert shown == {
        topics.MARKERS,
        topics.ROUTE,
        topics.POSE,
        f"{topics.PATH}/tracker",
        f"{topics.PATH}/refined",
        *images,
    }


@pytest.mark.skipif(not shutil.which("ros2"), reason="the ROS 2 wheels have no ros2 launch")
def test_ros2_launch_and_tf2_ros(graph, short, config, tmp_path):
    tf2_ros = pytest.importorskip("tf2_ros")
    buffer = tf2_ros.Buffer()
    tf2_ros.TransformListener(buffer, graph.node)
    statuses = graph.listen(NavigationStatus, f"left/{topics.STATUS}")
    launch = ["ros2", "launch", str(shared_file("launch", "navigation.launch.py"))]
    assert subprocess.run([*launch, "airway:=/no/such.ply"], check=False).returncode == 1

    arguments = {"airway": config.airway.path, "bag": short / "bag", "record": tmp_path / "new", "namespace": "left"}
    arguments |= {"params_file": shared_file("config", "navigation.yaml"), "use_sim_time": "true"}
    with subprocess.Popen([*launch, *(f"{k}:={v}" for k, v in arguments.items())], stdin=subprocess.DEVNULL) as process:
        try:
            graph.until(lambda: any(s.state == TRACKING for s in statuses) and statuses[-1].state == LOST)
        finally:
            process.send_signal(signal.SIGINT)
    stamps, poses = read_tum(short / "truth.tum")
    link = buffer.lookup_transform("ct", "endoscope_refined", conversions.header(stamps[45], "").stamp)
    assert pose_of(link)[:3, 3] == pytest.approx(poses[45, :3, 3], abs=1 * MM)
    assert replay(tmp_path / "new", config, tmp_path / "out").states.total() == 60
