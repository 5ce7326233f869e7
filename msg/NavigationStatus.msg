# The refined camera pose and how far to trust it. Sent with every pose, and on a timer when there is none.

uint8 LOST=0      # No pose: the pose field means nothing.
uint8 COASTING=1  # The tracker with the predicted correction, or the video alone in a tracker gap.
uint8 TRACKING=2  # The video confirms the pose, and the bound is 3 mm or less.

# The stamp of the pose, or of the timer when there is none. frame_id is the scan's frame.
std_msgs/Header header

# The frame of the refined camera.
string child_frame_id

# LOST, COASTING or TRACKING.
uint8 state

# Why the state is not TRACKING, for people. Empty while tracking.
string reason

# The camera, with optical axes: z forward, x right, y down.
# The covariance is row-major: x, y, z, then rotation about the fixed axes of the header's frame.
geometry_msgs/PoseWithCovariance pose

# The 95% bound on the position error. Infinite when unknown.
float64 error_bound_mm

# The 95% bound on the rotation error. Infinite when unknown.
float64 error_bound_deg

# Seconds since the video last confirmed the correction. Infinite if it never has.
float64 correction_age

# Estimated seconds by which the tracker's stamps are later than the video's for the same instant.
float64 lag

# Rises whenever the pose may have jumped.
uint32 relocalizations

# The cues in use: any of shading, depth and daapnet.
string[] cues

# Identifies the airway that the pose refers to.
string airway_hash
