#include "floor_features.glsl"
#include "exposure.glsl"
uniform mat4x3 floor_tint;

// The factor on the backdrop, from shadows and the exposure.
vec3 floor_light() {
    vec4 shade = floor_features();
    return exposed() * (1.0 - floor_tint * shade) * (1.0 - exposure.w * (shade.x + shade.y));
}
