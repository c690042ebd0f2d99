version: 1
robot:
  urdf: pointer.urdf
  home_deg: [0, 0]
cameras:
  front:
    size: [200, 150]
    matrix: [[300, 0, 101], [0, 301, 73], [0, 0, 1]]
    distortion: [-0.1, 0.02, 0, 0, 0]
    pose: {position: [0.95, 0.1, 0.42], looking_at: [0.42, 0, 0.05]}
  wrist:
    size: [80, 60]
    matrix: [[60, 0, 40], [0, 60, 30], [0, 0, 1]]
    mount: boom
    pose: {position: [0.21, 0, 0], looking_at: [0.4, 0, -0.15]}
walls:
- [[-0.4, 1, 0], [-0.4, -1, 0], [-0.4, -1, 1]]
objects:
  a: {box: [0.05, 0.05, 0.05], colour: blue}
  b: {box: [0.05, 0.05, 0.05]}
  ball: {sphere: 0.022, count: 2}
object_area: {x: [0.36, 0.58], y: [-0.14, 0.14]}
