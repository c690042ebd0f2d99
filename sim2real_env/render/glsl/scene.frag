in vec3 uv_depth;
flat in float label;
layout(location = 0) out vec4 out_scene;
#ifdef NORMALS
in vec3 normal;
layout(location = 1) out vec4 out_normal;
#endif

void main() {
    out_scene = vec4(clamp(uv_depth.xy, 0.0, 1.0), label, uv_depth.z);
#ifdef NORMALS
    out_normal = vec4(normal, 0.0);
#endif
}
