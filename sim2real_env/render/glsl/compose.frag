// The parts, blurred as the camera blurs, over the backdrop with its shadows.
#include "strip.glsl"
#include "floor_cues.glsl"
uniform sampler2D painted, backdrop;
uniform mat4x3 floor_tint;
uniform vec2 blur;  // four reads this far off centre give the kernel [d/2, 1 - d, d/2]
uniform float rows;
uniform float optical;  // a lens mixes light, not pixel values, so bright sides of edges spread
out vec3 photo;

void main() {
    vec2 across = vec2(blur.x, -blur.y);
    vec4 parts = 0.25 * (tap(painted, at + blur, rows) + tap(painted, at - blur, rows)
        + tap(painted, at + across, rows) + tap(painted, at - across, rows));
    vec3 behind = textureLod(backdrop, at, 0.0).rgb * (1.0 - floor_tint * floor_cues());
    vec3 as_light = sqrt(parts.rgb * parts.rgb / max(parts.a, 1e-3) + (1.0 - parts.a) * behind * behind);
    photo = mix(parts.rgb + (1.0 - parts.a) * behind, as_light, optical);
}
