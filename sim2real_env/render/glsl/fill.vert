// A rectangle over the whole tile, at the far plane.
// It hands uniforms on, because a CPU's fragment shader reads them ten times as fast that way.
#include "lights.glsl"
uniform int tiles;
out vec2 at;  // 0 to 1 across the tile
flat out int tile;
flat out vec2 band;
#ifdef MOUNTED
#include "poses.glsl"
flat out mat3x4 camera_to_base;
#else
uniform vec3 camera_position;
flat out vec3 fixed_eye;
#endif
#ifndef UNLIT
uniform vec4 lamp_cell;
uniform vec3 shadow_rows;
flat out mat4 base_to_lamp;
flat out vec4 lamp, shading, exposure, falloff, remainder, cell;
flat out vec3 shadow_margins;
#endif
#ifdef PAINTED
uniform mat4x3 floor_tint;
uniform vec3 camera_gain;
flat out mat4x3 tint;
flat out vec3 part_gain;
#endif

void main() {
    const vec2 corners[6] = vec2[](vec2(0, 0), vec2(1, 0), vec2(0, 1), vec2(0, 1), vec2(1, 0), vec2(1, 1));
    at = corners[gl_VertexID];
    tile = gl_InstanceID;
    band = vec2(tile, 1.0) / float(tiles);
#ifdef MOUNTED
    camera_to_base = pose_of(MOUNTED);
#else
    fixed_eye = camera_position;
#endif
#ifndef UNLIT
    base_to_lamp = lamp_view();
    lamp = light_row(4);
    shading = light_row(5);
    exposure = light_row(6);
    falloff = light_row(7);
    remainder = light_row(8);
    cell = vec4(lamp_cell.xyz, 1.0 / lamp_cell.w);
    shadow_margins = 0.5 / shadow_rows;
#endif
#ifdef PAINTED
    tint = floor_tint;
    part_gain = camera_gain;
#endif
    gl_Position = vec4(2.0 * vec2(at.x, band.x + band.y * at.y) - 1.0, 1.0, 1.0);
}
