"""From a video frame to factors, and to the poses that fit them."""
