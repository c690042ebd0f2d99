// A square on the table under each part that is near it.
#include "place.glsl"
#include "lens.glsl"
in vec4 in_sphere;  // centre and radius of a ball as large as the part
in vec3 in_corner;  // -1 to 1 twice, then the label
out vec3 to_centre;  // in radii
const float reach = 3.0;

void main() {
    mat3x4 pose = pose_of(in_corner.z);
    vec3 centre = vec4(in_sphere.xyz, 1.0) * pose;
    float height = max(centre.z / in_sphere.w, 0.0);
    float half_width = sqrt(max(reach * reach - height * height, 0.0)) * length(pose[0].xyz);
    to_centre = vec3(in_corner.xy * half_width, height);
    place(through_lens(vec3(centre.xy + to_centre.xy * in_sphere.w, 0.0)));
}
