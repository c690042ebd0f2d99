uniform sampler2D floor_shade;
uniform float floor_rows;

// The cast shadow away from parts and close to them, its wide halo, and the contact shadow.
// Close to a part, light that bounces off it fills the shadow in.
vec4 floor_features() {
    vec3 shade = tap(floor_shade, at, floor_rows).xyz;
    float close = min(3.0 * shade.z, 1.0);
    return vec4(shade.x * (1.0 - close), shade.x * close, shade.yz);
}
