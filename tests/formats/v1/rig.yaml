version: 1
robot:
  urdf: pointer.urdf
  home_deg: [0, 0]
camera:
  size: [96, 72]
  matrix: [[110, 0, 48], [0, 110, 35], [0, 0, 1]]
  distortion: [-0.1, 0.02, 0, 0, 0]
  pose: {position: [0.9, 0.1, 0.5], looking_at: [0.4, 0, 0.05]}
objects:
  brick: {box: [0.09, 0.06, 0.05], colour: red}
object_area: {x: [0.35, 0.55], y: [-0.15, 0.15]}
