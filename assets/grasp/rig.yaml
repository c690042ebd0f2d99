# The cell behind TritonXArmPickPlace-v0 and TritonXArmPush-v0: an xArm7, its gripper and three objects.
robot:
  model: xarm7
  gripper: ufactory
  home_deg: [0, -15, 0, 38, 0, 53, 0]
camera:
  size: [320, 240]
  matrix:
  - [335.0, 0.0, 161.3]
  - [0.0, 335.6, 118.4]
  - [0.0, 0.0, 1.0]
  distortion: [-0.09, 0.03, -0.0003, 0.0006, 0.0]
  pose:
  - [-0.199604, 0.570847, -0.796425, 0.99]
  - [0.979877, 0.116284, -0.162235, 0.11]
  - [0.0, -0.812781, -0.58257, 0.47]
  - [0.0, 0.0, 0.0, 1.0]
table:
  centre: [0.35, 0.0]
  size: [1.3, 1.3]
objects:
  cube: {box: [0.04, 0.04, 0.04], mass_kg: 0.06}
  can: {cylinder: {diameter: 0.05, height: 0.05}, mass_kg: 0.12}
  brick: {box: [0.06, 0.036, 0.034], mass_kg: 0.08}
object_area:
  x: [0.35, 0.59]
  y: [-0.19, 0.19]
