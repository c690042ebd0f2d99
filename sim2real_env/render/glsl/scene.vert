#include "place.glsl"
#include "lens.glsl"
in vec3 in_position;
in vec3 in_normal;
in vec3 in_uvl;
out vec3 uv_depth;
flat out float label;
#ifdef NORMALS
out vec3 normal;
#endif
#ifdef UNDER_TABLE
uniform vec3 camera_position;
out vec3 point;
flat out vec3 eye;
#endif

void main() {
    mat3x4 pose = pose_of(in_uvl.z);
    vec3 seen = through_lens(vec4(in_position, 1.0) * pose);
    place(seen);
    uv_depth = vec3(in_uvl.xy, seen.z);
    label = in_uvl.z;
#ifdef NORMALS
    normal = vec4(in_normal, 0.0) * pose;
#endif
#ifdef UNDER_TABLE
    point = vec4(in_position, 1.0) * pose;
#ifdef MOUNTED
    eye = vec4(0.0, 0.0, 0.0, 1.0) * pose_of(MOUNTED);
#else
    eye = camera_position;
#endif
#endif
}
