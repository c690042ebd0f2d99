# flag.py puts a sheet in place of the tool.
robot:
  urdf: pole.urdf
  tool: {box: [0.3, 0.002, 0.2], xyz: [0.15, 0, 0.29], tip: [0, 0, 0.4]}
camera:
  size: [240, 180]
  matrix: [[390, 0, 120], [0, 390, 90], [0, 0, 1]]
  pose: {position: [0.85, 0.1, 0.62], looking_at: [0, 0, 0.26]}
table: {size: [1.6, 1.6]}
object_area: {x: [-0.3, 0.3], y: [-0.3, 0.3]}
