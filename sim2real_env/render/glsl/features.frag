#include "features.glsl"
layout(location = 0) out vec4 out_features[3];

void main() {
    mat3x4 features = surface_features(own(scene).w);
    out_features[0] = features[0];
    out_features[1] = features[1];
    out_features[2] = features[2];
}
