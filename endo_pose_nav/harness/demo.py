"""The demo: the real nodes in processes of their own, a bag played to them, and a report on what /tf carried."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from tf2_msgs.msg import TFMessage
from tqdm import tqdm

from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.pose_buffer import PoseBuffer
from endo_pose_nav.harness.processes import own_node, started
from endo_pose_nav.integrity.estimate import Estimate
from endo_pose_nav.integrity.monitor import Assessment, lost
from endo_pose_nav.integrity.reasons import Code, Reason
from endo_pose_nav.io import messages
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.trajectories import TUM_HEADER, tum_line
from endo_pose_nav.msg import Guidance, NavigationStatus
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.networks.inference import local_networks
from endo_pose_nav.nodes.common import conversions, topics
from endo_pose_nav.nodes.common.isolation import private_domain
from endo_pose_nav.nodes.common.programs import programs
from endo_pose_nav.pipeline.feed import Feed, Result
from endo_pose_nav.pipeline.replay import run
from endo_pose_nav.reports.report import Report
from endo_pose_nav.reports.results import RESULTS, write_results
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.outputs import refuse_foreign


def run_demo(bag_path: Path, config: Config, out: Path, domain: int | None) -> str:
    """Write what `replay` writes, but from the live poses, and tf.tum with every one of them. Returns a summary."""
    if not config.output.broadcast_tf:
        raise NavError("The demo reports on /tf, so it needs output.broadcast_tf=true.")
    refuse_foreign(out, [*RESULTS, "tf.tum"])  # a refusal must not wait for the end of the run
    # With alignment off, a navigator just reads the frames and the tracker; and it finds a bad bag before the run does.
    reading = config.changed({"align.enabled": False, "cues.depth": False, "cues.daapnet": False})
    with read_bag(bag_path) as bag, Navigator(settings=reading) as navigator:
        report = Report(navigator.scene, navigator.wall, config, local_networks(config))  # which also plans the route
        next(result for result in run(bag, Feed(navigator)) if result.frame and result.estimate.pose is not None)
        with private_domain(domain) as chosen:
            print(f"Starting the nodes on this host, in ROS domain {chosen} ...", flush=True)
            heard, guidance = _listen(config, bag_path.absolute())
        navigator.reset()
        reader = Feed(navigator)
        poses = {"tf.tum": TUM_HEADER + "".join(tum_line(e.stamp, e.pose) for e in heard if e.pose is not None)}
        results = _at_frames(heard, run(bag, reader))
        summary = write_results(results, report, config, out, f"{bag_path}, live", reader.skipped, poses)
    samples, frames = reader.counts["tracker"], config.frames.prefixed()
    answered = sum(e.pose is not None and e.code != Code.NO_TRACKER.name.lower() for e in heard)
    share = f"{answered} of {samples} tracker samples ({answered / samples:.1%})"
    lines = [str(summary), f"/tf carried {frames.ct} -> {frames.refined} for {share}."]
    return "\n".join(lines + (report.guide.route.summary() if report.guide.route else []) + _told(guidance))


def _told(guidance: list[Guidance]) -> list[str]:
    """What the live guidance said: each named part of the airway that it entered, and how near the target it came."""
    trusted = [message for message in guidance if message.state == NavigationStatus.TRACKING]
    names = [name for name, _ in groupby(m.branch_name or f"generation {m.generation}" for m in trusted)]
    lines = [f"{topics.GUIDANCE} led through: {', '.join(names)}."] if trusted else []
    if routed := [message for message in trusted if message.has_route]:
        wrong, nearest = sum(m.wrong_branch for m in routed) / len(routed), min(m.to_target_mm for m in routed)
        lines.append(
            f"It flagged a wrong branch {wrong:.0%} of the time, and came within {nearest:.1f} mm of the target."
        )
    return lines


def _listen(config: Config, bag: Path) -> tuple[list[Estimate], list[Guidance]]:
    """A run's statuses in the order of their stamps, each with the pose that /tf gave for it; and its guidance."""
    refined, on_tf = config.frames.prefixed().refined, {}
    statuses: list[NavigationStatus] = []
    guidance: list[Guidance] = []

    def note(message: TFMessage) -> None:
        on_tf.update({messages.stamp_of(link): link for link in message.transforms if link.child_frame_id == refined})

    with ExitStack() as stack:
        node, executor = own_node("demo", stack)
        node.create_subscription(TFMessage, "/tf", note, topics.LOSSLESS)
        node.create_subscription(NavigationStatus, topics.STATUS, statuses.append, topics.LOSSLESS)
        node.create_subscription(Guidance, topics.GUIDANCE, guidance.append, topics.LOSSLESS)
        processes = {program.name: stack.enter_context(started(program)) for program in programs(config, str(bag))}
        processes.pop("inference", None)  # the pose goes on without it
        progress = stack.enter_context(tqdm(desc="on /tf", unit=" poses", disable=None, leave=False, delay=1))
        while not (ended := [name for name, process in processes.items() if process.poll() is not None]):
            executor.spin_once(0.1)
            progress.update(len(on_tf) - progress.n)
        if ended != ["play"] or processes["play"].returncode or not on_tf:
            raise NavError(f"The {ended[0]} node ended early, with status {processes[ended[0]].returncode}.")

    heard = []
    for estimate in map(conversions.estimate_of, statuses):
        if estimate.pose is None:
            heard.append(estimate)
        elif estimate.stamp in on_tf:
            heard.append(replace(estimate, pose=messages.pose_of(on_tf[estimate.stamp])))
    return sorted(heard, key=lambda estimate: estimate.stamp), guidance


def _at_frames(heard: list[Estimate], frames: Iterator[Result]) -> Iterator[Result]:
    """For each frame: the pose interpolated from /tf, and the nearest status."""
    stamps, poses, added = np.array([estimate.stamp for estimate in heard]), PoseBuffer(), 0
    middles = (stamps[1:] + stamps[:-1]) / 2
    for read, frame in frames:
        while added < len(heard) and stamps[added] < read.stamp + 0.2:
            if (pose := heard[added].pose) is not None:
                poses.add(stamps[added], pose)
            added += 1
        nearest, motion = heard[np.searchsorted(middles, read.stamp)], poses.at(read.stamp)
        if motion and nearest.pose is not None:
            yield Result(replace(nearest, stamp=read.stamp, pose=motion.pose, tracked=read.tracked), frame)
        elif nearest.pose is None:
            yield Result(replace(nearest, stamp=read.stamp, tracked=read.tracked), frame)
        else:
            reason = Reason(Code.NO_TRACKER, "no pose on /tf")
            yield Result(lost(Assessment(), read.stamp, reason, read.tracked), frame)
