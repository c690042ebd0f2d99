// The camera's gain at a pixel, over the light's headroom, so that it fits in eight bits.
flat in vec4 exposure;  // a factor on each channel, then the light's further shadow
flat in vec4 falloff, remainder;  // gains by x, y, xx and xy; in remainder.x, by yy

vec3 exposed() {
    vec2 p = 2.0 * at - 1.0, squares = p * p - 1.0 / 3.0;
    return exposure.rgb * exp(dot(falloff, vec4(p, squares.x, p.x * p.y)) + remainder.x * squares.y);
}

float headroom() { return remainder.z; }
