# dents.py puts a can in place of the box. The pole stands out of sight, for a rig needs a robot.
robot:
  urdf: pole.urdf
  tool: {box: [0.01, 0.01, 0.01], xyz: [0, 0, 0.4]}
camera:
  size: [128, 128]
  matrix: [[230, 0, 64], [0, 230, 64], [0, 0, 1]]
  pose: {position: [0.4, 0.39, 0.27], looking_at: [0.4, 0, 0.055]}
table: {centre: [0.3, 0], size: [1.6, 1.6]}
objects:
  can: {box: [0.066, 0.066, 0.122], colour: firebrick}
object_area: {x: [0.32, 0.48], y: [-0.05, 0.09]}
