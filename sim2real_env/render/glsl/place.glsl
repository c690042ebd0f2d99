// A tile's place in the strip of tiles.
#include "poses.glsl"
uniform int tiles;

// `seen` is (x, y, 1) times depth, with x and y from 0 to 1 across the tile.
void place(vec3 seen) {
    const float near = 0.02, far = 30.0;
    float y = (seen.y + float(gl_InstanceID) * seen.z) / float(tiles);
    float z = (seen.z * (far + near) - 2.0 * far * near) / (far - near);
    gl_Position = vec4(2.0 * seen.x - seen.z, 2.0 * y - seen.z, z, seen.z);
    gl_ClipDistance[0] = seen.y;
    gl_ClipDistance[1] = seen.z - seen.y;
}
