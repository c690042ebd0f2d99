# The shipped grasping cell, with a second fixed camera and one on the wrist.
robot:
  model: xarm7
  gripper: ufactory
  home_deg: [0, -15, 0, 38, 0, 53, 0]
cameras:
  front: &lens
    size: [320, 240]
    matrix: [[335, 0, 161.3], [0, 335.6, 118.4], [0, 0, 1]]
    distortion: [-0.09, 0.03, -0.0003, 0.0006]
    pose: {position: [0.98, 0.11, 0.55], looking_at: [0.45, 0, 0.08]}
  side:
    <<: *lens
    pose: {position: [0.55, -0.62, 0.5], looking_at: [0.45, 0, 0.06]}
  wrist:
    size: [320, 240]
    matrix: [[230, 0, 161], [0, 230, 118], [0, 0, 1]]
    distortion: [-0.12, 0.04, 0, 0]
    mount: link_eef
    pose: {position: [0.08, 0, 0.04], looking_at: [0.02, 0, 0.3], up: [1, 0, 0]}
table: {centre: [0.35, 0], size: [1.3, 1.3]}
objects:
  cube: {box: [0.04, 0.04, 0.04], mass_kg: 0.06}
  can: {cylinder: {diameter: 0.05, height: 0.05}, mass_kg: 0.12}
  brick: {box: [0.06, 0.036, 0.034], mass_kg: 0.08}
object_area: {x: [0.35, 0.59], y: [-0.19, 0.19]}
