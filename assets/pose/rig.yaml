# The cell behind TritonXArmPose-v0: a camera that sees the whole of a demonstrator xArm7.
robot:
  model: xarm7
  home_deg: [0, -10, 0, 60, 0, 50, 0]
  joint_range_deg:
  - [-55, 55]
  - [-45, 25]
  - [-45, 45]
  - [25, 95]
  - [-60, 60]
  - [5, 90]
  - [-90, 90]
camera:
  size: [320, 240]
  matrix:
  - [320.0, 0.0, 161.3]
  - [0.0, 320.6, 118.4]
  - [0.0, 0.0, 1.0]
  distortion: [-0.09, 0.03, -0.0003, 0.0006, 0.0]
  pose:
  - [0.646685, 0.195598, -0.737251, 1.12]
  - [0.762757, -0.165833, 0.625061, -0.78]
  - [0.0, -0.966561, -0.256435, 0.72]
  - [0.0, 0.0, 0.0, 1.0]
table:
  centre: [0.35, 0.0]
  size: [1.3, 1.3]
