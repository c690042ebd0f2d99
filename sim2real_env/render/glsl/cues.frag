#include "cues.glsl"
#include "floor_cues.glsl"
layout(location = 0) out vec4 out_cues[4];

void main() {
    vec4 seen = texelFetch(scene, ivec2(gl_FragCoord.xy), 0);
    mat3x4 cues = surface_cues(seen.w);
    out_cues[0] = cues[0];
    out_cues[1] = cues[1];
    out_cues[2] = cues[2];
    out_cues[3] = floor_cues();
}
