// What geometry says about the light on a part. Fitting and painting both read it from here.
#include "shadow.glsl"
#include "eye.glsl"
uniform sampler2D scene, normals;
flat in vec4 cell;  // its centre, and one over its radius

// Twelve numbers about a pixel that shows a part.
mat3x4 surface_features(float depth) {
    vec3 ray = pixel_ray();
    vec3 point = eye() + depth * ray;
    vec3 normal = normalize(own(normals).xyz + 1e-9);
    vec3 to_eye = -normalize(ray), to_lamp = normalize(lamp.xyz - point);
    vec2 hidden = shadow(point + 0.012 * normal + 0.006 * to_lamp);
    float facing = dot(normal, to_lamp);
    float lit = (1.0 - hidden.x) * smoothstep(-0.1, 0.1, facing);
    float mirror = max(dot(normal, normalize(to_eye + to_lamp)), 1e-3);
    // Its 12th and 90th powers, which `pow` is slower to give.
    float m2 = mirror * mirror, m6 = m2 * m2 * m2, m12 = m6 * m6, m30 = m12 * m12 * m6;
    return mat3x4(vec4(normal, dot(normal, to_eye)),
                  vec4((point - cell.xyz) * cell.w, facing),
                  vec4(lit * max(facing, 0.0), hidden.y, lit * vec2(m12, m30 * m30 * m30)));
}
