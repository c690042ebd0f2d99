// What lies behind the parts, for a camera that moves. See `Room`.
uniform sampler2DArray room;
uniform vec3 room_focus;
uniform vec4 room_dome;  // centre and radius
uniform float room_floor;
uniform vec2 vignette;

void wall(mat4x3 base_to_wall, vec3 origin, vec3 ray, inout float reach) {
    vec3 start = base_to_wall * vec4(origin, 1.0), heading = base_to_wall * vec4(ray, 0.0);
    float depth = -start.z / heading.z;
    vec2 off_centre = abs(start.xy + depth * heading.xy - 0.5);
    if (depth > 0.0 && depth < reach && max(off_centre.x, off_centre.y) <= 0.5) reach = depth;
}

// u and v, which texture, and the depth.
vec4 room_place() {
    vec3 origin = eye(), ray = pixel_ray(), from = origin - room_dome.xyz, hit = table_hit(ray);
    float along = dot(from, ray), squared = dot(ray, ray);
    float spare = along * along + squared * (room_dome.w * room_dome.w - dot(from, from));
    float reach = (sqrt(max(spare, 0.0)) - along) / squared;
    reach = hit.z > 0.0 ? hit.z : min(reach, (origin.z - room_floor) / max(-ray.z, 1e-6));
    WALLS
    // The table's texels grow away from the focus, as the camera's pixels there do.
    vec2 q = (hit.xy - room_focus.xy) / room_focus.z;
    vec3 on_table = vec3(q * inversesqrt(1.0 + q * q), 0.0);
    // Lambert's equal-area projection, about the way down.
    vec3 way = normalize(from + reach * ray);
    vec3 beyond = vec3(way.xy * inversesqrt(max(2.0 - 2.0 * way.z, 1e-6)), 1.0);
    vec3 place = reach == hit.z ? on_table : beyond;
    return vec4(0.5 + 0.5 * place.xy, place.z, reach);
}

vec3 room_colour(vec4 place) { return textureLod(room, place.xyz, 0.0).rgb; }

float vignetting() {
    vec2 p = 2.0 * at - 1.0;
    return dot(vignette, p * p - 1.0 / 3.0);
}
