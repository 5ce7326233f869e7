"""Bronchoscope camera localisation in a CT scan, from video and an electromagnetic tracker."""

import pkgutil

# Lets a checkout find the generated endo_pose_nav.msg, which lies in the install prefix.
# Keep nothing else here: colcon may put rosidl's empty __init__.py in this file's place.
__path__ = pkgutil.extend_path(__path__, __name__)
