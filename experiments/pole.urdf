<?xml version="1.0"?>
<!-- A flagpole, as a robot of one joint: the wind's direction. -->
<robot name="pole">
  <link name="foot">
    <visual><origin xyz="0 0 0.01"/><geometry><cylinder radius="0.04" length="0.02"/></geometry></visual>
  </link>
  <link name="pole">
    <visual><origin xyz="0 0 0.2"/><geometry><cylinder radius="0.006" length="0.4"/></geometry></visual>
  </link>
  <joint name="wind" type="revolute">
    <parent link="foot"/><child link="pole"/><axis xyz="0 0 1"/>
    <limit lower="-7" upper="7" effort="1" velocity="1"/>
  </joint>
</robot>
