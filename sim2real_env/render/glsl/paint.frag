// The colour of each pixel that shows a part or, if PACKED, its light for `enlarging.py`.
#include "features.glsl"
#include "exposure.glsl"
flat in vec4 shading;  // gains by the normal and the lamp; remainder.y is one on all parts
flat in vec3 part_gain;  // the camera's
layout(location = 0) out vec4 painted;
#ifdef PACKED  // the highest gain, and the level of no offset
layout(location = 1) out vec4 label;
#endif

#ifdef LEARNED
// Projection, then the light network, whose weights the prelude holds as `light`.
uniform sampler2DArray textures;

vec4 texel;
mat2x4 lit;  // a gain less one, and an offset

vec3 colour_of(vec3 uvl, mat3x4 features) {
    texel = textureLod(textures, vec3(uvl.xy, uvl.z - 1.0), 0.0);
    lit = light(features[0], features[1], features[2], 2.0 * texel - 1.0);
    return texel.rgb * (1.0 + lit[0].rgb) + lit[1].rgb;
}
#else
uniform sampler2D palette;  // a row a tile; four texels a label

vec3 colour_of(vec3 uvl, mat3x4 features) {
    ivec2 first = ivec2(4 * (int(uvl.z) - 1), tile);
    vec4 ground = texelFetch(palette, first, 0);               // colour, gloss
    vec4 marks = texelFetch(palette, first + ivec2(1, 0), 0);  // colour, threshold
    vec4 waves = texelFetch(palette, first + ivec2(2, 0), 0);  // two wave vectors
    vec4 lamps = texelFetch(palette, first + ivec2(3, 0), 0);  // ambient, lamp, sky, eye
    vec2 phase = vec2(dot(waves.xy, uvl.xy), dot(waves.zw, uvl.xy)) + 40.0 * ground.xy;
    float pattern = sin(phase.x + 1.5 * sin(phase.y));
    vec3 colour = mix(ground.rgb, marks.rgb, smoothstep(-0.1, 0.1, pattern - marks.w));
    return colour * dot(lamps, vec4(1.0, features[2].x, features[0].z, features[0].w)) + ground.w * features[2].w;
}
#endif

void main() {
    vec4 seen = own(scene);
    mat3x4 features = surface_features(seen.w);
    float gain = exp(remainder.y + dot(shading, vec4(features[0].xyz, features[2].x)));
    painted = vec4(min(gain * part_gain * colour_of(seen.xyz, features), 1.0) * exposed(), 1.0);
#ifdef PACKED
    // One gain for the three channels, lowered until the offsets that restore this colour fit.
    vec3 raised = max(painted.rgb, 0.0) + PACKED.y, most = min(raised, 1.0) / max(texel.rgb, 1e-3);
    gain *= dot(part_gain * exposed(), 1.0 + lit[0].rgb) / 3.0;
    float share = clamp(min(min(gain, most.r), min(most.g, most.b)) / PACKED.x, 0.0, 1.0);
    share = floor(255.0 * share) / 255.0;
    painted = vec4(raised - PACKED.x * share * texel.rgb, share);
    label = vec4(seen.z / 255.0);
#endif
}
