#include "place.glsl"
uniform mat4 base_to_lamp;  // gives tile units times depth, depth, and depth past the cell's centre
in vec3 in_position;
in float in_label;
out float depth;

void main() {
    vec4 seen = base_to_lamp * vec4(vec4(in_position, 1.0) * pose_of(in_label), 1.0);
    place(seen.xyz);
    depth = seen.w;
}
