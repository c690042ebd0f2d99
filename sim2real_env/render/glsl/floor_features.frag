#include "strip.glsl"
#include "floor_features.glsl"
out vec4 features;

void main() { features = floor_features(drawn_shade()); }
