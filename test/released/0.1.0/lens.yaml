image_width: 320
image_height: 320
camera_name: endoscope_optical
distortion_model: plumb_bob
camera_matrix:
  rows: 3
  cols: 3
  data: [181.69453537095924, 0.0, 156.39446084737054, 0.0, 181.8703611664909, 158.31877735235548,
    0.0, 0.0, 1.0]
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.05763761125818298, 0.002129233863546415, 0.0011044361549833197, -3.5953129696376834e-05,
    0.0005444520039306291]
rectification_matrix:
  rows: 3
  cols: 3
  data: [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]
projection_matrix:
  rows: 3
  cols: 4
  data: [181.69453537095924, 0.0, 156.39446084737054, 0.0, 0.0, 181.8703611664909,
    158.31877735235548, 0.0, 0.0, 0.0, 1.0, 0.0]
