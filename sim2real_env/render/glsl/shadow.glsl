// Soft shadows, from a shadow map at three degrees of blur.
#include "strip.glsl"
uniform sampler2D shadow_sharp, shadow_soft, shadow_wide;
flat in vec3 shadow_margins;
flat in mat4 base_to_lamp;
flat in vec4 lamp;  // its place, then the penumbra in sharp texels a metre behind a caster

float blocked(vec4 moments, float depth) {
    vec2 mean = moments.yz / max(moments.x, 1e-5);
    float behind = max(depth - mean.x, 0.0);
    float spread = max(mean.y - mean.x * mean.x, 0.0) + 2e-5;
    return moments.x * behind * behind / (behind * behind + spread);
}

// How much of the lamp is hidden from a point: as its true penumbra would have it, and widely.
vec2 shadow(vec3 point) {
    vec4 seen = base_to_lamp * vec4(point, 1.0);
    vec2 place = seen.xy / max(seen.z, 1e-3);
    vec4 sharp = tap(shadow_sharp, place, shadow_margins.x);
    vec4 soft = tap(shadow_soft, place, shadow_margins.y);
    vec4 wide = tap(shadow_wide, place, shadow_margins.z);
    vec2 casters = soft.xy + 0.1 * wide.xy;
    float penumbra = lamp.w * (seen.w - casters.y / max(casters.x, 1e-5));
    vec3 levels = vec3(blocked(sharp, seen.w), blocked(soft, seen.w), blocked(wide, seen.w));
    float near = mix(levels.x, levels.y, clamp((penumbra - 0.5) / 2.1, 0.0, 1.0));
    float far = mix(near, levels.z, clamp((penumbra - 2.6) / 6.4, 0.0, 1.0));
    vec2 inside = step(abs(place - 0.5), vec2(0.5));
    return vec2(far, levels.z) * inside.x * inside.y;
}
