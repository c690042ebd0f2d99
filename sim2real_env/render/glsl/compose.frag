// The parts, blurred as the camera blurs, over the backdrop with its shadows.
#include "strip.glsl"
#include "floor_features.glsl"
#ifdef MOUNTED
#include "eye.glsl"
#include "room.glsl"
vec3 bare() { return room_colour(room_place()); }
#else
uniform sampler2D backdrop;
vec3 bare() { return texelFetch(backdrop, pixel(), 0).rgb; }
float vignetting() { return 0.0; }  // the backdrop has it already
#endif
uniform sampler2D painted;
uniform mat4x3 floor_tint;
uniform float blur;  // the kernel is [blur / 2, 1 - blur, blur / 2] along each axis
uniform float optical;  // a lens mixes light, not pixel values, so bright sides of edges spread
flat in vec4 exposure;  // a factor on each channel, then the light's further shadow
flat in vec4 falloff, remainder;  // gains by x, y, xx and xy; in remainder.x, by yy
out vec3 photo;

// Single texels, which a CPU reads far faster than filtered ones.
vec4 near(int x, int y) {
    ivec2 place = clamp(pixel() + ivec2(x, y), ivec2(0), size - 1);
    return texelFetch(painted, place + ivec2(0, tile * size.y), 0);
}

void main() {
    vec4 centre = near(0, 0), sides = near(-1, 0) + near(1, 0) + near(0, -1) + near(0, 1);
#ifdef CORNERS
    vec4 corners = near(-1, -1) + near(1, -1) + near(-1, 1) + near(1, 1);
#else
    vec4 corners = sides;  // they weigh too little to be worth reading
#endif
    vec4 parts = mix(mix(centre, sides / 4.0, blur), mix(sides, corners, blur) / 4.0, blur);
    vec4 shade = floor_features();
    vec3 behind = bare() * (1.0 - floor_tint * shade)
        * (1.0 - exposure.w * (shade.x + shade.y));
    vec3 as_light = sqrt(parts.rgb * parts.rgb / max(parts.a, 1e-3) + (1.0 - parts.a) * behind * behind);
    vec2 p = 2.0 * at - 1.0, squares = p * p - 1.0 / 3.0;
    float gain = exp(dot(falloff, vec4(p, squares.x, p.x * p.y)) + remainder.x * squares.y + vignetting());
    photo = gain * exposure.rgb * mix(parts.rgb + (1.0 - parts.a) * behind, as_light, optical);
}
