// The lamp's shadow on the table and its wide halo. Contact shadows are added afterwards.
#include "shadow.glsl"
#include "eye.glsl"
// x and y where each ray meets the table, and whether it does. For a camera that moves, the rays.
uniform sampler2D floor_points;
out vec4 shade;

void main() {
    vec3 point = texelFetch(floor_points, pixel(), 0).xyz;
#ifdef MOUNTED
    point = table_hit(in_base(point));
    point.z = sign(point.z);
#endif
    shade = vec4(shadow(vec3(point.xy, 0.0)) * point.z, 0.0, 0.0);
}
