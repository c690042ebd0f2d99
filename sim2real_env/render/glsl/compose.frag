// The parts, blurred as the camera blurs, over the backdrop with its shadows. See `composing.py`.
#include "strip.glsl"
#include "floor_light.glsl"
#ifdef MOUNTED
#include "eye.glsl"
#include "room.glsl"
vec3 bare() { return room_colour(room_place()); }
#else
uniform sampler2D backdrop;
vec3 bare() { return textureLod(backdrop, at, 0.0).rgb; }
float vignetting() { return 0.0; }  // the backdrop has it already
#endif
uniform sampler2D painted;
uniform ivec2 size;  // of a tile
uniform float blur;  // the kernel is [blur / 2, 1 - blur, blur / 2] along each axis
uniform float optical;  // a lens mixes light, not pixel values, so bright sides of edges spread
out vec3 photo;

// Single texels, which a CPU reads far faster than filtered ones.
vec4 near(int x, int y) {
    ivec2 first = ivec2(0, tile * size.y);
    return texelFetch(painted, clamp(ivec2(gl_FragCoord.xy) + ivec2(x, y), first, first + size - 1), 0);
}

void main() {
    vec4 centre = near(0, 0), sides = near(-1, 0) + near(1, 0) + near(0, -1) + near(0, 1);
#ifdef CORNERS
    vec4 corners = near(-1, -1) + near(1, -1) + near(-1, 1) + near(1, 1);
#else
    vec4 corners = sides;  // they weigh too little to be worth reading
#endif
    vec4 parts = mix(mix(centre, sides / 4.0, blur), mix(sides, corners, blur) / 4.0, blur);
    vec3 behind = bare() * floor_light(drawn_shade());
    vec3 as_light = sqrt(parts.rgb * parts.rgb / max(parts.a, 1e-3) + (1.0 - parts.a) * behind * behind);
    photo = headroom() * exp(vignetting()) * mix(parts.rgb + (1.0 - parts.a) * behind, as_light, optical);
}
