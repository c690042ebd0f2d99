// Where the camera is, and the ray of each pixel in the base frame, one metre deep.
uniform sampler2D rays;

#ifdef MOUNTED
flat in mat3x4 camera_to_base;  // `rays` are then in the camera's own frame

vec3 eye() { return vec4(0.0, 0.0, 0.0, 1.0) * camera_to_base; }
vec3 in_base(vec3 ray) { return vec4(ray, 0.0) * camera_to_base; }
#else
flat in vec3 fixed_eye;

vec3 eye() { return fixed_eye; }
vec3 in_base(vec3 ray) { return ray; }
#endif

vec3 pixel_ray() { return in_base(textureLod(rays, at, 0.0).xyz); }

uniform vec4 table;  // lowest x and y, then highest

// x and y where a ray meets the table, and the depth there, which is 0 if it misses.
vec3 table_hit(vec3 ray) {
    float depth = max(eye().z, 0.0) / max(-ray.z, 1e-6);
    vec2 point = eye().xy + depth * ray.xy;
    vec2 inside = step(table.xy, point) * step(point, table.zw);
    return vec3(point, depth) * inside.x * inside.y * step(ray.z, -1e-6);
}
