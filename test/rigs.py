"""Edits for `rewritten` that turn a clean recording into what other rigs send."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from helpers import IMAGE, INFO, POSE, in_millimetres, processed, to_png

from endo_pose_nav.geometry.orientation import Orientation
from endo_pose_nav.geometry.poses import exp, inverse, rigid
from endo_pose_nav.io.images import Decoder, to_jpeg
from endo_pose_nav.io.message_types import standard_types
from endo_pose_nav.io.messages import RIGID_ARRAY, camera_fields, camera_of, pose_fields, pose_of, stamp_of
from endo_pose_nav.simulation.rig import transform_message

TYPES = standard_types().types
ELSEWHERE = rigid(exp([0.3, -1, 2]), [0.1, 0.2, -0.3])
SAME, LOSSY = 0.1, 0.3  # mm from the clean run, on average


def tf(*links):
    return TYPES["tf2_msgs/msg/TFMessage"]([transform_message(*link) for link in links])


def posed(m, pose):
    point, quaternion = pose_fields(pose)
    return replace(
        m,
        pose=replace(
            m.pose, position=type(m.pose.position)(**point), orientation=type(m.pose.orientation)(**quaternion)
        ),
    )


def on(wanted, change):
    """An edit of one topic. `change(index, message)` gives the (topic, message) pairs."""
    return lambda topic, index, m: change(index, m) if topic == wanted else [(topic, m)]


# The tracker


def spoilt(index, m):
    """Every kind of bad pose, the first messages among them."""
    bad = [
        np.full(7, np.nan),
        [0, 0, 0, 0, 0, 0, 1],
        [-3.7e28, 0, 0, 0, 0, 0, 1],
        [0.1, 0, 0, 0, 0, 0, 0],
        [300, 0, 0, 0, 0, 0, 1],
        [0, 0, 0, 1, 1, 1, 1],
    ]
    rows = bad if index == 0 else [bad[index // 10 % 6]] * (index % 10 == 0)
    poses = [type(m.pose)(type(m.pose.position)(*row[:3]), type(m.pose.orientation)(*row[3:])) for row in rows]
    return [(POSE, replace(m, pose=pose)) for pose in poses] + [(POSE, m)]


def disordered():
    held = []

    def change(index, m):
        held.append((POSE, m))
        return [] if index % 7 == 3 else [held.pop() for _ in range(len(held))] * (1 + (index % 5 == 0))

    return on(POSE, change)


def frozen(first, last):
    kept = {}
    return on(POSE, lambda i, m: [(POSE, replace(m, pose=kept.setdefault(0, m.pose)) if first <= i < last else m)])


def polled_twice(_, m):
    later = transform_message(stamp_of(m) + 0.004, "em_tracker", "", np.eye(4)).header
    return [(POSE, m), (POSE, replace(m, header=later))]


def through_a_reference(_, m):
    """Its link comes last in the message."""
    sensor = stamp_of(m), "reference", "em_sensor", inverse(ELSEWHERE) @ pose_of(m)
    return [("/tf", tf(sensor, (stamp_of(m), "em_tracker", "reference", ELSEWHERE)))]


def through_a_flickering_reference_in_mm(index, m):
    links = [("em_tracker", "reference", ELSEWHERE if index % 20 < 17 else np.eye(4))]
    links += [("reference", "em_sensor", inverse(ELSEWHERE) @ pose_of(m))]
    return [("/tf", tf(*((stamp_of(m), a, b, rigid(x[:3, :3], x[:3, 3] * 1e3)) for a, b, x in links)))]


def on_tf_beside(topic, pose):
    return on(
        POSE,
        lambda _, m: [(topic, posed(m, pose(m))), ("/tf", tf((stamp_of(m), "em_tracker", "em_sensor", pose_of(m))))],
    )


def with_covariance(_, m):
    pose = TYPES["geometry_msgs/msg/PoseWithCovariance"](m.pose, np.zeros(36))
    return [(POSE, TYPES["geometry_msgs/msg/PoseWithCovarianceStamped"](m.header, pose))]


def under_a_robot(_, m):
    """The robot is the parent of both the tracker and the scan, and the camera is the sensor's."""
    ct_from_tracker, sensor_from_camera = map(pose_of, m.transforms)
    links = [
        ("robot", "em_tracker", ELSEWHERE),
        ("robot", "ct", ELSEWHERE @ inverse(ct_from_tracker)),
        ("endoscope_optical", "em_sensor", inverse(sensor_from_camera)),
    ]
    return [("/tf_static", tf((0, *link))) for link in links]


def five_dof(seed=0):
    rng = np.random.default_rng(seed)
    return on(POSE, lambda _, m: [(POSE, posed(m, pose_of(m) @ rigid(exp([0, 0, rng.uniform(0, 7)]), np.zeros(3))))])


# The camera


def raw(encoding, convert, padding=0):
    def change(_, m):
        pixels = np.ascontiguousarray(convert(Decoder().decode(m)))
        rows = np.pad(pixels.view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
        size, big = (*pixels.shape[:2], encoding), int(pixels.dtype.byteorder == ">")
        return [
            ("/endoscope/image_raw", TYPES["sensor_msgs/msg/Image"](m.header, *size, big, rows.shape[1], rows.ravel()))
        ]

    return on(IMAGE, change)


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def mosaic(image):
    return np.take_along_axis(image, (np.indices(image.shape[:2]) % 2).sum(axis=0)[..., None], 2)[..., 0]


def reshaped(picture, camera, first=0):
    def edit(topic, index, m):
        if topic == IMAGE and index >= first:
            m.data = to_jpeg(picture(Decoder().decode(m)), 95) if picture else m.data
        return [(topic, camera(m) if topic == INFO and index >= first else m)]

    return edit


def calibrated(change):
    return lambda info: replace(info, **camera_fields(change(camera_of(info))))


def on_a_monitor(image):
    screen, width = np.zeros((1080, 1920, 3), np.uint8), image.shape[1] * 960 // image.shape[0]
    screen[70:1030, 600 : 600 + width] = cv2.resize(image, (width, 960), interpolation=cv2.INTER_CUBIC)
    for n, text in enumerate(["ID 0042-17", "2027/01/02", "10:41:07", "CVP: A1", "Eh: 3  Ct: N"]):
        cv2.putText(screen, text, (40, 150 + 90 * n), cv2.FONT_HERSHEY_SIMPLEX, 2, (255, 255, 255), 4)
    return screen


def monitors(camera):
    return camera.resized(camera.width * 960 // camera.height, 960).cropped(-600, -70, 1920, 1080)


def binned_region(info):
    """The same picture, as part of a sensor of twice the resolution."""
    sensor = calibrated(
        lambda c: c.resized(2 * c.width, 2 * c.height).cropped(-30, -12, 2 * c.width + 90, 2 * c.height + 20)
    )(info)
    region = replace(info.roi, x_offset=30, y_offset=12, width=2 * info.width, height=2 * info.height)
    return replace(sensor, binning_x=2, binning_y=2, roi=region)


def through_lens(model, distortion):
    cameras = []

    def other(camera):
        cameras[:] = [camera]
        return replace(camera, model=model, distortion=distortion)

    @cache
    def where(camera):
        rays = other(camera).rays()
        seen = rays[..., 2] > 0.5
        pixels = np.full((*seen.shape, 2), -9, np.float32)
        pixels[seen] = camera.project(rays[seen])
        return pixels

    return reshaped(lambda image: cv2.remap(image, where(cameras[0]), None, cv2.INTER_CUBIC), calibrated(other))


def renamed(names):
    return lambda topic, _, m: [(name, m) for name in names.get(topic, [topic])]


def in_an_array(*others):
    """As ndisys_ros2 sends it: its names pile up, and a body out of range is the identity. The last is a reference."""

    def change(index, m):
        seen, base = index % 20 != 7, inverse(ELSEWHERE) if others else np.eye(4)
        poses = [posed(m, pose).pose for pose in [base] * len(others) + [base @ pose_of(m) if seen else np.eye(4)]]
        head, names = (
            replace(m.header, frame_id="polaris_base" if others else "em_tracker"),
            [*others, "em_sensor" if others else "scope"],
        )
        inbound = np.array([True] * len(others) + [seen])
        return [
            ("/rigid_poses", TYPES[RIGID_ARRAY](head, np.zeros(len(names), "i4"), names * (index + 1), inbound, poses))
        ]

    return on(POSE, change)


def rectified(topic, _, m):
    """As image_proc does it, with a longer focal length in `p`."""
    if topic == INFO:
        rectified.camera = camera_of(m)
        m.p = m.p * [1.1, 1, 1, 1, 1, 1.1, 1, 1, 1, 1, 1, 1]
    if topic == IMAGE:
        lens = rectified.camera
        image = cv2.undistort(
            Decoder().decode(m),
            lens.matrix,
            np.array(lens.distortion),
            None,
            lens.matrix * [[1.1, 1, 1], [1, 1.1, 1], [1, 1, 1]],
        )
        return [("/endoscope/image_rect/compressed", replace(m, format="png", data=to_png(image)))]
    return [(topic, m)]


def rigs():
    """By name: the edit, the settings that it needs, and how near the clean run it must come."""
    yuv = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUY2", "yuyv": "YUY2"}
    return {
        "bad poses": (on(POSE, spoilt), {}, SAME),
        "repeated and late samples": (disordered(), {}, LOSSY),
        "a driver that polls twice as fast": (on(POSE, polled_twice), {}, SAME),
        "tf through a reference sensor": (on(POSE, through_a_reference), {}, SAME),
        "a reference that gets lost": (on(POSE, through_a_flickering_reference_in_mm), {"tracker.units": "mm"}, SAME),
        "the topic and tf": (on_tf_beside(POSE, pose_of), {}, SAME),
        "tf beside another pose topic": (on_tf_beside("/robot/tip", lambda _: ELSEWHERE), {}, SAME),
        "PoseWithCovarianceStamped": (on(POSE, with_covariance), {}, SAME),
        "TransformStamped": (
            on(POSE, lambda _, m: [(POSE, transform_message(stamp_of(m), "/em_tracker", "em_sensor", pose_of(m)))]),
            {},
            SAME,
        ),
        "RigidArray": (in_an_array(), {}, SAME),
        "RigidArray with a reference": (in_an_array("needle", "em_tracker"), {}, SAME),
        "rectified": (rectified, {"topics.image": "/endoscope/image_rect"}, LOSSY),
        "under a robot": (on("/tf_static", under_a_robot), {}, SAME),
        "millimetres": (in_millimetres, {"tracker.units": "mm"}, SAME),
        "5-DOF": (five_dof(), {"tracker.measures_roll": False}, LOSSY),
        "rgb8, padded": (raw("rgb8", np.copy, 5), {}, SAME),
        "bgra8": (raw("bgra8", lambda x: x[..., [2, 1, 0, 0]]), {}, SAME),
        "mono8": (raw("mono8", grey), {}, LOSSY),
        "mono16, big-endian": (raw("mono16", lambda x: (grey(x) * 257.0).astype(">u2")), {}, LOSSY),
        "mono16 of 12 bits": (raw("mono16", lambda x: (grey(x) * 16.0).astype("<u2")), {}, LOSSY),
        **{
            name: (raw(name, lambda x, code=code: cv2.cvtColor(x, getattr(cv2, f"COLOR_RGB2YUV_{code}"))), {}, SAME)
            for name, code in yuv.items()
        },
        "Bayer": (raw("bayer_rggb8", mosaic), {}, LOSSY),
        "PNG": (
            on(IMAGE, lambda _, m: [(IMAGE, replace(m, format="png", data=to_png(Decoder().decode(m))))]),
            {},
            SAME,
        ),
        "1080p with text": (reshaped(on_a_monitor, calibrated(monitors)), {}, LOSSY),
        "binning and a region": (reshaped(None, binned_region), {}, SAME),
        "larger in mid-run": (
            reshaped(lambda x: cv2.resize(x, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), lambda m: m, 20),
            {},
            SAME,
        ),
        "1080p in mid-run": (reshaped(on_a_monitor, calibrated(monitors), 20), {}, SAME),
        "mirrored and turned": (
            processed(Orientation(True, 1)),
            {"camera.mirrored": True, "camera.quarter_turns": 1},
            SAME,
        ),
        "CameraInfo once": (on(INFO, lambda index, m: [(INFO, m)] * (index == 0)), {}, SAME),
        "CameraInfo late": (
            on(INFO, lambda index, m: [(INFO, m if index > 8 else replace(m, k=np.zeros(9)))] * (index > 4)),
            {},
            LOSSY,
        ),
        "fisheye": (through_lens("equidistant", (0.1, 0.01, 0.0, 0.0)), {}, LOSSY),
        "rational": (through_lens("rational_polynomial", (0.3, 0.05, 0.0, 0.0, 0.0, 0.5, 0.05, 0.0)), {}, LOSSY),
        "other names": (
            renamed({IMAGE: ["/cam0/image/compressed"], INFO: ["/cam0/camera_info"], POSE: ["/aurora/tool0"]}),
            {},
            SAME,
        ),
        "a room camera too": (
            renamed({IMAGE: ["/room/image/compressed", "/scope/image/compressed"], INFO: ["/scope/camera_info"]}),
            {},
            SAME,
        ),
    }
