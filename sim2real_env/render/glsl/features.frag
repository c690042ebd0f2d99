#include "features.glsl"
#include "floor_features.glsl"
layout(location = 0) out vec4 out_features[4];

void main() {
    vec4 seen = texelFetch(scene, ivec2(gl_FragCoord.xy), 0);
    mat3x4 features = surface_features(seen.w);
    out_features[0] = features[0];
    out_features[1] = features[1];
    out_features[2] = features[2];
    out_features[3] = floor_features();
}
