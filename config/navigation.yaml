# The settings, at their defaults. Give a copy to `params_file:=` or `--config`, with only the keys that you change;
# `--set` and `ros2 param set` take the same dotted names. A change takes effect when a node is next activated.
/**:
  ros__parameters:
    airway:
      path: ""               # PLY, STL, OBJ, VTK or VTP; or a mask: NIfTI, NRRD, MetaImage or DICOM SEG
      units: mm              # of a mesh: mm or m
      space: auto            # of a mesh: LPS, RAS, or auto, which is LPS unless 3D Slicer's SPACE=RAS tag is there
      segments: ""           # of a mask: the lumen's names or labels, as in "trachea, 16, 20-40"; by default the plain ones
      wall_offset_mm: 0.25   # first guess of how far the living wall lies outside the segmented one; 0 for an exact CAD model

    camera:
      calibration_file: ""   # a ROS, OpenCV or Kalibr file, used in place of CameraInfo
      calibration: ""        # such a file's text, if none is named; a recording keeps the calibration here
      rectified: auto        # whether the video is undistorted already; auto goes by `rect` in topics.image
      bits: 0                # in use in a 16-bit sample; 0 takes 10, 12, 14 or 16, by the brightest frame so far
      mirrored: false        # the scope's processor mirrors the video left to right,
      quarter_turns: 0       # and then turns it clockwise; the calibration is of the video as it is published

    topics:                  # absolute, whatever the namespace
      image: /endoscope/image_raw        # Image; or CompressedImage, here or under /compressed
      camera_info: /endoscope/camera_info
      tracker: /em_tracker/pose          # a stamped pose or transform, or ndi_msgs/RigidArray; else tf is used

    frames:
      prefix: ""             # put before every name below, for a second stack
      ct: ct                 # the scan: LPS, metres
      tracker: em_tracker
      sensor: em_sensor
      camera: endoscope_optical          # z forward, x right, y down
      refined: endoscope_refined         # ours: the corrected camera, a child of ct
      ct_refined: ct_refined             # ours: the corrected scan, a child of tracker

    # In place of tf's links, as [x, y, z, qx, qy, qz, qw] in metres. For `ros2 param set`, give each a decimal point.
    transforms:
      # ct_from_tracker: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]      # the registration: tf's ct -> em_tracker
      # sensor_from_camera: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]   # hand-eye: tf's em_sensor -> endoscope_optical
      airway_hash: ""        # of the airway that ct_from_tracker belongs to; with any other it is refused

    tracker:
      units: m               # of the sensors' positions, on the topic or in their moving tf links: m or mm
      measures_roll: true    # false for a 5-DOF sensor: its turn about its own z axis is then taken from the video
      lag_s: 0.0             # by which its stamps are later than the video's; up to 0.2 s more or less is estimated
      # Standard deviations for each axis.
      error_mm: 9.0          # of the registered tracker in the living lung; the search reaches 4.2 times as far
      error_deg: 6.0
      noise_mm: 0.15         # from sample to sample
      noise_deg: 0.2

    align:
      enabled: true          # false gives DaAPNet's proposal as it is or, without that cue, the tracker's pose
      grid: 56               # rays across the scope's field; the time grows with its square

    cues:
      shading: true
      depth: true            # PRISM: its depth beside the shading, and its motion in a tracker gap
      daapnet: true          # its proposal as one more start for the search

    networks:
      weights: ""            # a folder from `train`; a network that it lacks, or all if it is empty, is the shipped one
      device: auto           # cpu, cuda or cuda:N; auto is CUDA where it is present and works
      depth_rate_hz: 5.0     # beside the shading; with cues.shading off, every frame gets a depth
      timeout_s: 0.15        # for an answer from the inference node

    guidance:
      # target_mm: [0.0, 0.0, 0.0]   # in the scan, LPS; on the renderer, a change takes effect at once
      airway_hash: ""        # of the airway that the target belongs to
      scope_diameter_mm: 3.5
      lookahead_mm: 10.0     # along the route, to the point that is steered for
      # camera_from_channel: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]   # the working channel's mouth, with z along the needle

    limits:
      confirmation_age_s: 0.35  # for which a frame keeps the state tracking; it must exceed the video's delay
      # Beyond these the state is lost, and no pose is published.
      bound_mm: 30.0         # with no video yet the bound is 2.9 times tracker.error_mm, so keep this above that
      tracker_age_s: 2.0     # for which the video alone may carry the pose
      video_age_s: 5.0       # for which the tracker may go on with no frames at all

    output:
      broadcast_tf: true     # false leaves /tf alone; the pose and the status are still published
      view_size: 200         # pixels along a virtual view's longer side
      view_rate_hz: 10.0

    estimator:               # endo_pose_nav/config/parameters.py lists its further keys, which no rig should need to change
      evidence: ""           # a file from `fit-evidence`, in place of the shipped one

    single_frame: false      # refine each frame from its tracker pose alone; for evaluation, not for a robot
