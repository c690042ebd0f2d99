# `rig_of` puts bottles in place of the box, and takes the robot away.
robot:
  urdf: ../pole.urdf
  tool: {box: [0.01, 0.01, 0.01], xyz: [0, 0, 0.4]}
camera:
  size: [320, 240]
  matrix: [[420, 0, 160], [0, 420, 120], [0, 0, 1]]
  distortion: [-0.09, 0.03, 0, 0]
  pose: {position: [0.85, 0, 0.5], looking_at: [0, 0, 0.07]}
table: {centre: [-0.2, 0], size: [1.8, 1.8]}
objects:
  bottle: {box: [0.07, 0.07, 0.18]}
object_area: {x: [-0.2, 0.2], y: [-0.3, 0.3]}
