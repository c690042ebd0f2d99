// From the cast shadow, its halo and the contact shadow: the cast shadow away from parts and close
// to them, then the other two. Close to a part, light that bounces off it fills the shadow in.
vec4 floor_features(vec3 shade) {
    float close = min(3.0 * shade.z, 1.0);
    return vec4(shade.x * (1.0 - close), shade.x * close, shade.yz);
}

uniform sampler2D floor_shade;
uniform float floor_margin;

vec3 drawn_shade() { return tap(floor_shade, at, floor_margin).xyz; }
