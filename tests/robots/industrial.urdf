<robot name="industrial">
  <link name="base"><visual><origin xyz="0 0 0.02"/><geometry><box size="0.14 0.14 0.04"/></geometry></visual></link>
  <link name="shoulder"><visual><origin xyz="0 0 0.01"/><geometry><box size="0.08 0.08 0.09"/></geometry></visual></link>
  <joint name="shoulder_joint" type="revolute"><parent link="base"/><child link="shoulder"/>
    <origin xyz="0 0 0.09" rpy="0 0 0"/><axis xyz="0 0 1"/><limit lower="-6.28" upper="6.28" effort="100" velocity="3"/></joint>
  <link name="upper_arm"><visual><origin xyz="0 0 0.21"/><geometry><box size="0.06 0.06 0.48"/></geometry></visual></link>
  <joint name="upper_arm_joint" type="revolute"><parent link="shoulder"/><child link="upper_arm"/>
    <origin xyz="0 0.136 0" rpy="0 1.570796 0"/><axis xyz="0 1 0"/><limit lower="-6.28" upper="6.28" effort="100" velocity="3"/></joint>
  <link name="forearm"><visual><origin xyz="0 0 0.19"/><geometry><box size="0.05 0.05 0.42"/></geometry></visual></link>
  <joint name="forearm_joint" type="revolute"><parent link="upper_arm"/><child link="forearm"/>
    <origin xyz="0 -0.12 0.425" rpy="0 0 0"/><axis xyz="0 1 0"/><limit lower="-6.28" upper="6.28" effort="100" velocity="3"/></joint>
  <link name="wrist_1"><visual><origin xyz="0 0.09 0"/><geometry><box size="0.05 0.05 0.05"/></geometry></visual></link>
  <joint name="wrist_1_joint" type="revolute"><parent link="forearm"/><child link="wrist_1"/>
    <origin xyz="0 0 0.392" rpy="0 1.570796 0"/><axis xyz="0 1 0"/><limit lower="-6.28" upper="6.28" effort="100" velocity="3"/></joint>
  <link name="wrist_2"><visual><origin xyz="0 0 0.095"/><geometry><box size="0.05 0.05 0.05"/></geometry></visual></link>
  <joint name="wrist_2_joint" type="revolute"><parent link="wrist_1"/><child link="wrist_2"/>
    <origin xyz="0 0.093 0" rpy="0 0 0"/><axis xyz="0 0 1"/><limit lower="-6.28" upper="6.28" effort="100" velocity="3"/></joint>
  <link name="wrist_3"><visual><origin xyz="0 0.066 0"/><geometry><box size="0.05 0.032 0.05"/></geometry></visual></link>
  <joint name="wrist_3_joint" type="revolute"><parent link="wrist_2"/><child link="wrist_3"/>
    <origin xyz="0 0 0.095" rpy="0 0 0"/><axis xyz="0 1 0"/><limit lower="-6.28" upper="6.28" effort="100" velocity="3"/></joint>
  <link name="tool0"/>
  <joint name="tool0_joint" type="fixed"><parent link="wrist_3"/><child link="tool0"/><origin xyz="0 0.082 0" rpy="-1.570796 0 0"/></joint>
  <link name="ee_link"/>
  <joint name="ee_link_joint" type="fixed"><parent link="wrist_3"/><child link="ee_link"/><origin xyz="0 0.082 0" rpy="0 0 1.570796"/></joint>
</robot>
