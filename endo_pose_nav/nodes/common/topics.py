"""The names of our outputs, and the QoS profiles."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

POSE = "navigation/pose"
STATUS = "navigation/status"
RESET = "navigation/reset"
REGISTER = "navigation/register"
GUIDANCE = "navigation/guidance"
OVERLAY = "navigation/overlay/image"
ROUTE = "navigation/route"
CLICK = "clicked_point"
MARKERS = "navigation/markers"
VIRTUAL = "navigation/virtual"
COMPARISON = "navigation/comparison/image"
DEPTH = "navigation/depth"
ATTENTION = "navigation/attention/image"
INFER = "navigation/infer"
PATH = "navigation/path"

SENSOR = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
OUTPUT = QoSProfile(depth=10)
LOSSLESS = QoSProfile(depth=200)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
STATIC_TF = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
