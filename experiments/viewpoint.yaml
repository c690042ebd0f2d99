# Three cameras take the photos. The main one takes none: it stands between two of them, and lower.
robot:
  home_deg: [0, -35, 0, 25, 0, 60, 0]
camera: &lens
  size: [320, 240]
  matrix: [[335, 0, 160], [0, 335, 120], [0, 0, 1]]
  distortion: [-0.09, 0.03, 0, 0]
  pose: {position: [1.0, 0.22, 0.58], looking_at: [0.46, 0, 0.05]}
other_cameras:
  left:
    <<: *lens
    pose: {position: [0.85, -0.48, 0.68], looking_at: [0.46, 0, 0.05]}
  middle:
    <<: *lens
    pose: {position: [1.05, -0.02, 0.68], looking_at: [0.46, 0, 0.05]}
  right:
    <<: *lens
    pose: {position: [0.85, 0.48, 0.68], looking_at: [0.46, 0, 0.05]}
table: {centre: [0.35, 0], size: [1.3, 1.3]}
walls:
- [[-2.2, 2.2, -0.7], [-2.2, -2.2, -0.7], [2.2, -2.2, -0.7]]  # the floor
- [[-2.2, 2.2, -0.7], [-2.2, -2.2, -0.7], [-2.2, -2.2, 1.3]]
- [[2.2, 2.2, -0.7], [-2.2, 2.2, -0.7], [-2.2, 2.2, 1.3]]
- [[2.2, -2.2, -0.7], [-2.2, -2.2, -0.7], [-2.2, -2.2, 1.3]]
objects:
  can: {mesh: ../assets/reach/meshes/can.stl}
  block: {mesh: ../assets/reach/meshes/block.stl}
  mug: {mesh: ../assets/reach/meshes/mug.stl}
object_area: {x: [0.33, 0.62], y: [-0.2, 0.2]}
