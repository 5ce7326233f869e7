# The video confirms the registration in 99% of the frames. The registered tracker is 0.2 mm (root mean square)
# from where the video puts the camera.
airway:
  path: airway.ply
transforms:
  ct_from_tracker:
  - 0.04368438
  - 0.281511616
  - 0.045006311
  - -0.06904823
  - 0.327534967
  - 0.595950972
  - 0.729928508
