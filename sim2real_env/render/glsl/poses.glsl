// For vertex shaders. A camera that moves has its pose after the parts', under the label MOUNTED.
uniform sampler2D poses;  // a row a tile; three texels a part

mat3x4 pose_of(float label) {
    int x = 3 * (int(label) - 1);
    return mat3x4(texelFetch(poses, ivec2(x, gl_InstanceID), 0),
                  texelFetch(poses, ivec2(x + 1, gl_InstanceID), 0),
                  texelFetch(poses, ivec2(x + 2, gl_InstanceID), 0));
}
