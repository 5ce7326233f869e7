# Where the scope is in the airway and on its route. Sent with every NavigationStatus.
# A number that is unknown is NaN, and a branch or a generation -1.

# The pose's stamp, and the scan's frame.
std_msgs/Header header

# The refined camera's frame.
string child_frame_id

# The pose's state, as in NavigationStatus. Steer only while it is TRACKING.
uint8 state

# The branch's number, as in route.csv. It holds for one airway.
int32 branch

# Its name or its lobe's, such as "left main bronchus" or "right upper lobe". Empty where that is in doubt.
string branch_name

# 0 in the trachea.
int32 generation

# From the camera to the scanned wall. Negative outside the lumen.
float64 to_wall_mm

# Whether there is a route. Without one, nothing below means anything.
bool has_route

# In the scan's frame.
geometry_msgs/Point target

# Whether the configured scope fits all the way.
bool scope_fits

# From the top of the trachea. In a wrong branch, to where that left the route.
float64 along_route_mm

# Along the airway to the route's end, the way back out of a wrong branch included.
float64 remaining_mm

# In a straight line.
float64 to_target_mm

# The scope has left the route, and must be withdrawn.
bool wrong_branch

# The unit direction to steer in, along the camera's optical axes. It points back in a wrong branch, and at the
# target at the route's end.
geometry_msgs/Vector3 steer_in_camera

# The same from the working channel's mouth, along the channel's axes.
geometry_msgs/Vector3 steer_in_channel

# Identifies the airway.
string airway_hash
