// What geometry says about the light at a pixel. Fitting and painting both read it from here.
#include "strip.glsl"
uniform sampler2D scene, normals, rays, floor_points, contact;
uniform sampler2D shadow_sharp, shadow_soft, shadow_wide;
uniform vec3 shadow_rows;
uniform mat4 base_to_lamp;
uniform vec3 lamp_position, camera_position;
uniform float lamp_texels;  // the penumbra, in sharp texels, a metre behind a caster
uniform vec4 cell;          // centre and radius

float blocked(vec4 moments, float depth) {
    vec2 mean = moments.yz / max(moments.x, 1e-5);
    float behind = max(depth - mean.x, 0.0);
    float spread = max(mean.y - mean.x * mean.x, 0.0) + 2e-5;
    return moments.x * behind * behind / (behind * behind + spread);
}

// How much of the lamp is hidden from a point: as its true penumbra would have it, and widely.
vec2 shadow(vec3 point) {
    vec4 seen = base_to_lamp * vec4(point, 1.0);
    vec2 place = seen.xy / max(seen.z, 1e-3);
    vec4 sharp = tap(shadow_sharp, place, shadow_rows.x);
    vec4 soft = tap(shadow_soft, place, shadow_rows.y);
    vec4 wide = tap(shadow_wide, place, shadow_rows.z);
    vec2 casters = soft.xy + 0.1 * wide.xy;
    float penumbra = lamp_texels * (seen.w - casters.y / max(casters.x, 1e-5));
    vec3 levels = vec3(blocked(sharp, seen.w), blocked(soft, seen.w), blocked(wide, seen.w));
    float near = mix(levels.x, levels.y, clamp((penumbra - 0.5) / 2.1, 0.0, 1.0));
    float far = mix(near, levels.z, clamp((penumbra - 2.6) / 6.4, 0.0, 1.0));
    vec2 inside = step(abs(place - 0.5), vec2(0.5));
    return vec2(far, levels.z) * inside.x * inside.y;
}

// The cast shadow, its wide halo and the contact shadow, on the table behind this pixel.
vec3 floor_cues() {
    vec3 point = textureLod(floor_points, at, 0.0).xyz;  // z is 1 on the table, else 0
    float hidden = texelFetch(contact, ivec2(gl_FragCoord.xy), 0).x;
    return vec3(shadow(vec3(point.xy, 0.0)), min(hidden, 1.0)) * point.z;
}

// Twelve numbers about a pixel that shows a part.
mat3x4 surface_cues(float depth) {
    vec3 ray = textureLod(rays, at, 0.0).xyz;
    vec3 point = camera_position + depth * ray;
    vec3 normal = normalize(texelFetch(normals, ivec2(gl_FragCoord.xy), 0).xyz + 1e-9);
    vec3 to_eye = -normalize(ray), to_lamp = normalize(lamp_position - point);
    vec2 hidden = shadow(point + 0.012 * normal + 0.006 * to_lamp);
    float facing = dot(normal, to_lamp);
    float lit = (1.0 - hidden.x) * smoothstep(-0.1, 0.1, facing);
    float mirror = max(dot(normal, normalize(to_eye + to_lamp)), 1e-3);
    return mat3x4(vec4(normal, dot(normal, to_eye)),
                  vec4((point - cell.xyz) / cell.w, facing),
                  vec4(lit * max(facing, 0.0), hidden.y, lit * pow(vec2(mirror), vec2(12.0, 90.0))));
}
