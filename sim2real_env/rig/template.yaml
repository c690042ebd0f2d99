# A work cell for sim2real-env. Lengths are metres, in the frame of the robot's base, and the table
# top is z = 0. Paths are relative to this file.
version: 1

robot:
  $robot
  # Where the arm rests. In photos of objects without a joint log, it is taken to stand here.
  # The joints are $joints.
  home_deg: $home
  # For pose imitation: the poses that are drawn, and that `sim2real capture --arm` drives through.
  # Remove this for tasks about objects. `capture --arm` then moves over the object area.
  joint_range_deg:
$ranges
  # Pick-and-place needs fingers that move: ufactory, own (those in the robot's URDF) or a URDF file.
  # gripper: ufactory
  # Anything rigid on the flange, as a mesh, a box, a cylinder, a sphere or a gripper's URDF:
  # tool: {mesh: meshes/gripper.stl, xyz: [0, 0, 0], rpy_deg: [0, 0, 0]}

camera:
  # `sim2real calibrate intrinsics` fills in these three, which follow OpenCV.
  size: [640, 480]
  matrix:
  - [600.0, 0.0, 319.5]
  - [0.0, 600.0, 239.5]
  - [0.0, 0.0, 1.0]
  distortion: [0.0, 0.0, 0.0, 0.0, 0.0]
  # Where the camera is, and a point at the middle of its picture.
  # Get it within about 10 cm and 10 degrees, and `sim2real calibrate pose` or
  # `sim2real calibrate board` makes it exact.
  pose: {position: $position, looking_at: $looking_at}

table:
  centre: $table_centre
  size: $table_size

# Things to reach for, as STL, OBJ, PLY or GLB with z up. They need no UVs or colour.
# Use `scale: 0.001` for a mesh in millimetres, and `colour` to tell equal shapes apart.
objects:$objects
  # can: {mesh: meshes/can.stl}
  # cube: {box: $cube, colour: red}
  # tin: {cylinder: {diameter: 0.066, height: 0.1}}
  # ball: {sphere: {diameter: 0.04}, count: 2}

# Where objects may stand.
object_area:
  x: $area_x
  y: $area_y
