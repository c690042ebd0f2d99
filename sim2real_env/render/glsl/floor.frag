// On the table: the lamp's shadow, its wide halo and the contact shadow, or the light they leave.
#include "shadow.glsl"
#include "eye.glsl"
// x and y where each ray meets the table, and the share that does. For a camera that moves, the rays.
uniform sampler2D floor_points, contacts;
#ifdef PAINTED
#include "floor_light.glsl"
uniform float unshadowed;  // under 1 where light that bounces off a part may brighten the table
#endif
out vec4 result;

void main() {
    vec3 point = textureLod(floor_points, at, 0.0).xyz;
#ifdef MOUNTED
    point = table_hit(in_base(point));
    point.z = sign(point.z);
#endif
    vec3 shade = vec3(shadow(vec3(point.xy, 0.0)) * point.z, own(contacts).x);
#ifdef PAINTED
    result = vec4(unshadowed * floor_light(shade), 1.0);
#else
    result = vec4(shade, 0.0);
#endif
}
