#include "floor_features.glsl"
#include "exposure.glsl"
flat in mat4x3 tint;

// The factor on the backdrop, from shadows and the exposure.
vec3 floor_light(vec3 shade) {
    return exposed() * (1.0 - tint * floor_features(shade)) * (1.0 - exposure.w * shade.x);
}
