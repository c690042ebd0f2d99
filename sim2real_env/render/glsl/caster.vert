#include "place.glsl"
#include "lights.glsl"
in vec3 in_position;
in float in_label;
out float depth;

void main() {
    vec4 seen = lamp_view() * vec4(vec4(in_position, 1.0) * pose_of(in_label), 1.0);
    place(seen.xyz);
    depth = seen.w;
}
