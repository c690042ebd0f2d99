// OpenCV's camera model, as in Camera.project.
uniform mat4 base_to_camera;
uniform mat3 intrinsics;  // to tile units, 0 to 1
uniform vec3 lens_above;  // k1, k2, k3
uniform vec3 lens_below;  // k4, k5, k6
uniform vec2 lens_tilt;   // p1, p2
uniform float lens_limit;
uniform vec2 jitter;

vec3 through_lens(vec3 point) {
#ifdef MOUNTED
    mat3x4 camera = pose_of(MOUNTED);
    vec3 p = (camera * (point - vec4(0.0, 0.0, 0.0, 1.0) * camera)).xyz;
#else
    vec3 p = (base_to_camera * vec4(point, 1.0)).xyz;
#endif
    float depth = max(p.z, 0.02);
    vec2 q = p.xy / depth;
    float shrink = sqrt(min(1.0, lens_limit / max(dot(q, q), 1e-12)));
    q *= shrink;
    float r2 = dot(q, q);
    vec3 powers = vec3(r2, r2 * r2, r2 * r2 * r2);
    vec2 bent = q * (1.0 + dot(lens_above, powers)) / (1.0 + dot(lens_below, powers))
        + 2.0 * lens_tilt * q.x * q.y + lens_tilt.yx * (r2 + 2.0 * q * q);
    return intrinsics * vec3(bent * depth / shrink, p.z) + vec3(jitter * p.z, 0.0);
}
