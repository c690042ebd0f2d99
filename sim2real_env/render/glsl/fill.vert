// A rectangle over the whole tile, at the far plane.
#include "lights.glsl"
uniform int tiles;
out vec2 at;  // 0 to 1 across the tile
flat out int tile;
flat out mat4 base_to_lamp;
flat out vec4 lamp, shading, exposure, falloff, remainder;
#ifdef MOUNTED
#include "poses.glsl"
flat out mat3x4 camera_to_base;
#endif

void main() {
    const vec2 corners[6] = vec2[](vec2(0, 0), vec2(1, 0), vec2(0, 1), vec2(0, 1), vec2(1, 0), vec2(1, 1));
    at = corners[gl_VertexID];
    tile = gl_InstanceID;
#ifdef MOUNTED
    camera_to_base = pose_of(MOUNTED);
#endif
#ifndef UNLIT
    base_to_lamp = lamp_view();
    lamp = light_row(4);
    shading = light_row(5);
    exposure = light_row(6);
    falloff = light_row(7);
    remainder = light_row(8);
#endif
    gl_Position = vec4(2.0 * vec2(at.x, (at.y + float(tile)) / float(tiles)) - 1.0, 1.0, 1.0);
}
