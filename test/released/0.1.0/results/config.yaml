# The settings in force, as endo-pose-nav wrote them. Another run into this folder replaces this file.
airway:
  path: airway.ply
  units: mm
  space: auto
  segments: ''
  wall_offset_mm: 0.25
camera:
  calibration_file: ''
  mirrored: false
  quarter_turns: 0
topics:
  image: /endoscope/image_raw
  camera_info: /endoscope/camera_info
  tracker: /em_tracker/pose
frames:
  prefix: ''
  ct: ct
  tracker: em_tracker
  sensor: em_sensor
  camera: endoscope_optical
  refined: endoscope_refined
  ct_refined: ct_refined
transforms:
  ct_from_tracker: null
  sensor_from_camera: null
tracker:
  units: m
  measures_roll: true
  lag_s: 0.0
  error_mm: 9.0
  error_deg: 6.0
  noise_mm: 0.15
  noise_deg: 0.2
align:
  enabled: true
  grid: 56
cues:
  shading: true
  depth: true
  daapnet: true
networks:
  weights: ''
  device: auto
  depth_rate_hz: 5.0
  timeout_s: 0.15
guidance:
  target_mm:
  - 28.0
  - 26.0
  - -97.0
  scope_diameter_mm: 3.5
  lookahead_mm: 10.0
  camera_from_channel: null
limits:
  bound_mm: 30.0
  confirmation_age_s: 0.35
  tracker_age_s: 2.0
  video_age_s: 5.0
output:
  broadcast_tf: true
  view_size: 200
  view_rate_hz: 10.0
single_frame: false
