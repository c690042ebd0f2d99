# The cell behind TritonXArmReach-v0: an xArm7 and five objects.
robot:
  model: xarm7
  home_deg: [0, -35, 0, 25, 0, 60, 0]
camera:
  size: [320, 240]
  matrix:
  - [335.0, 0.0, 161.3]
  - [0.0, 335.6, 118.4]
  - [0.0, 0.0, 1.0]
  distortion: [-0.09, 0.03, -0.0003, 0.0006, 0.0]
  pose:
  - [-0.373968, 0.58924, -0.716201, 1.05]
  - [0.927441, 0.237597, -0.288791, 0.25]
  - [0.0, -0.772233, -0.635339, 0.66]
  - [0.0, 0.0, 0.0, 1.0]
table:
  centre: [0.35, 0.0]
  size: [1.3, 1.3]
objects:
  can: {mesh: meshes/can.stl}
  block: {mesh: meshes/block.stl}
  ball: {mesh: meshes/ball.stl}
  bottle: {mesh: meshes/bottle.stl}
  mug: {mesh: meshes/mug.stl}
object_area:
  x: [0.33, 0.62]
  y: [-0.23, 0.23]
