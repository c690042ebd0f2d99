in vec3 uv_depth;
flat in float label;
layout(location = 0) out vec4 out_scene;
#ifdef NORMALS
in vec3 normal;
layout(location = 1) out vec4 out_normal;
#endif
#ifdef TEXELS
uniform sampler2DArray textures;
#endif
#ifdef UNDER_TABLE
uniform vec4 table;  // lowest x and y, then highest
in vec3 point;
flat in vec3 eye;
#endif

void main() {
#ifdef UNDER_TABLE
    vec2 crossing = mix(eye.xy, point.xy, eye.z / (eye.z - point.z));
    if (point.z < -1e-3 && eye.z > 0.0 && crossing == clamp(crossing, table.xy, table.zw)) discard;
#endif
    out_scene = vec4(clamp(uv_depth.xy, 0.0, 1.0), label, uv_depth.z);
#ifdef TEXELS
    out_scene = vec4(textureLod(textures, vec3(uv_depth.xy, label - 1.0), 0.0).rgb, label / 255.0);
#endif
#ifdef NORMALS
    out_normal = vec4(normal, 0.0);
#endif
}
