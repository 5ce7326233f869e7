# From 176 views: the camera is 3.47 mm from the sensor, and the tracker lags by -127.2 ms. The tracker and the
# board are left 0.29 mm and 0.80 degrees apart (root mean square). From noise alone, the result is uncertain by
# 0.08 mm, 0.12 degrees and 0.5 ms.
camera:
  calibration_file: lens.yaml
transforms:
  sensor_from_camera:
  - 0.003060946
  - 0.001174824
  - 0.001131361
  - 0.254369567
  - 0.015367848
  - -0.102033629
  - 0.961586757
tracker:
  lag_s: -0.1272
