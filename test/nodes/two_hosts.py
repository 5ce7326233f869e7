"""Two hosts, as network namespaces. Run it in a new one, with the name of a trial below and that trial's arguments."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

from rclpy.node import Node
from std_msgs.msg import String

from endo_pose_nav.config.settings import build_config
from endo_pose_nav.harness.processes import own_node, started
from endo_pose_nav.msg import NavigationStatus
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.isolation import this_host_only
from endo_pose_nav.nodes.common.programs import programs
from endo_pose_nav.nodes.common.running import running

APART = ["unshare", "--net", "--mount"]
FAR = """
mount -t tmpfs none /dev/shm && echo && read _
ip link set lo up && ip address add 10.9.0.2/24 dev far && ip link set far up && ip route add default dev far
exec "$@"
"""
NEAR = """
ip link set lo up && ip link add near type veth peer name far netns $0
ip address add 10.9.0.1/24 dev near && ip link set near up && ip route add default dev near
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}


def are_possible():
    return shutil.which("ip") and not subprocess.run([*APART, "true"], capture_output=True, check=False).returncode


def trial(*arguments, **environment):
    """What a trial finds, in ROS's default set-up."""
    words = [*APART, sys.executable, __file__, *map(str, arguments)]
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("ROS_", "FAST", "CYCLONE", "ENDO_POSE_NAV_N"))}
    return json.loads(subprocess.check_output(words, env=plain | environment, timeout=300).splitlines()[-1])


def far_away(stack, *arguments, **environment):
    words = [*APART, "sh", "-ec", FAR, "sh", sys.executable, *arguments]
    far = stack.enter_context(subprocess.Popen(words, env=os.environ | environment, **PIPES))
    stack.callback(far.terminate)
    far.stdout.readline()
    subprocess.run(["sh", "-ec", NEAR, str(far.pid)], check=True)
    far.stdin.write(b"\n")
    time.sleep(1.2)  # for the kernel to report the link as running
    return far


def remote_inference(stack, bag, airway):
    """The cues of a localizer whose inference node is on the other host."""
    far_away(stack, "-m", "endo_pose_nav.nodes.inference")
    node, executor = own_node("test", stack)
    cues = set()
    node.create_subscription(NavigationStatus, topics.STATUS, lambda status: cues.update(status.cues), topics.LOSSLESS)
    config = build_config({"airway.path": airway, "networks.timeout_s": 2})
    _, player = (stack.enter_context(started(p)) for p in programs(config, bag) if p.name in ("localizer", "play"))
    while player.poll() is None:
        executor.spin_once(0.1)
    return sorted(cues)


def who_hears_whom(stack, network):
    """Among two nodes of ours, drivers that start before and after them, and a host that names this one as a peer."""

    def talker(name, environment):
        words = [sys.executable, __file__, "talk", name]
        talkers[name] = stack.enter_context(subprocess.Popen(words, env=os.environ | environment, **PIPES))
        stack.callback(talkers[name].terminate)
        listen(name)

    def listen(name):
        talkers[name].stdin.write(b"\n")
        heard[name] = json.loads(talkers[name].stdout.readline())

    heard, talkers = {}, {"far": far_away(stack, __file__, "talk", "far", ROS_STATIC_PEERS="10.9.0.1")}
    listen("far")
    ours = this_host_only() if network == "host" else {}
    for name, environment in {"early": {}, "ours": ours, "ours too": ours, "late": {}}.items():
        talker(name, environment)
    deadline, settled = time.monotonic() + 60, 0
    while time.monotonic() < deadline and settled < 20:  # long enough for a leak to show
        time.sleep(0.2)
        for name in talkers:
            listen(name)
        settled += all({"early", "ours", "ours too", "late"} <= set(heard[n]) for n in talkers if n != "far")
    return heard


def talk(_, name):
    """Publishes its name, and for each line on the input prints those that it has heard."""
    heard = set()
    os.set_blocking(0, False)
    with running(lambda: Node("talker")) as (node, serve):
        publisher = node.create_publisher(String, "names", topics.SENSOR)
        node.create_subscription(String, "names", lambda message: heard.add(message.data.strip()), topics.SENSOR)
        node.create_timer(0.1, lambda: publisher.publish(String(data=name.ljust(20_000))))
        while serve(0.05):
            if sys.stdin.buffer.read(1):
                print(json.dumps(sorted(heard)), flush=True)


if __name__ == "__main__":
    with ExitStack() as opened:
        found = globals()[sys.argv[1]](opened, *sys.argv[2:])
    if found is not None:
        print(json.dumps(found))
