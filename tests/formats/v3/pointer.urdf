<robot name="pointer">
  <link name="foot"/>
  <link name="mast"/>
  <link name="boom">
    <visual><origin xyz="0.1 0 0"/><geometry><box size="0.2 0.03 0.03"/></geometry></visual>
  </link>
  <joint name="turn" type="continuous">
    <parent link="foot"/><child link="mast"/><origin xyz="0.1 0 0.15"/><axis xyz="0 0 1"/>
  </joint>
  <joint name="tilt" type="continuous">
    <parent link="mast"/><child link="boom"/><axis xyz="0 1 0"/>
  </joint>
</robot>
