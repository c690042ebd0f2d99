// The lamp's shadow on the table and its wide halo. Contact shadows are added afterwards.
#include "shadow.glsl"
uniform sampler2D floor_points;  // x and y where each ray meets the table, and whether it does
out vec4 shade;

void main() {
    vec3 point = texelFetch(floor_points, pixel(), 0).xyz;
    shade = vec4(shadow(vec3(point.xy, 0.0)) * point.z, 0.0, 0.0);
}
