"""Run in a new network namespace: prints the cues of a localizer whose inference node is in another."""

import os
import subprocess
import sys
from contextlib import ExitStack

from endo_pose_nav.config.settings import build_config
from endo_pose_nav.harness.processes import own_node, started
from endo_pose_nav.msg import NavigationStatus
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.programs import programs

FAR = """
mount -t tmpfs none /dev/shm && echo && read _
ip link set lo up && ip address add 10.9.0.2/24 dev far && ip link set far up && ip route add default dev far
exec "$0" -m endo_pose_nav.nodes.inference >&2
"""
NEAR = """
ip link set lo up && ip link add near type veth peer name far netns $0
ip address add 10.9.0.1/24 dev near && ip link set near up && ip route add default dev near
"""

os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="SUBNET", ROS_LOCALHOST_ONLY="0")
bag, airway = sys.argv[1:]
with ExitStack() as stack:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    far = stack.enter_context(
        subprocess.Popen(["unshare", "--net", "--mount", "sh", "-ec", FAR, sys.executable], **pipes)
    )
    stack.callback(far.terminate)
    far.stdout.readline()
    subprocess.run(["sh", "-ec", NEAR, str(far.pid)], check=True)
    far.stdin.write(b"\n")

    node, executor = own_node("test", stack)
    cues = set()
    node.create_subscription(NavigationStatus, topics.STATUS, lambda status: cues.update(status.cues), topics.LOSSLESS)
    config = build_config({"airway.path": airway, "networks.timeout_s": 2})
    _, player = (stack.enter_context(started(p)) for p in programs(config, bag) if p.name in ("localizer", "play"))
    while player.poll() is None:
        executor.spin_once(0.1)
print(*sorted(cues))
