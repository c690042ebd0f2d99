// The share of the sky that a ball hides, faded to nothing at three radii.
in vec3 to_centre;
out vec4 shade;

void main() {
    float squared = max(dot(to_centre, to_centre), 1.0);
    float hidden = min(to_centre.z, 1.5) * pow(squared, -1.5) * max(1.0 - squared / 9.0, 0.0);
    shade = vec4(0.0, 0.0, hidden, 0.0);
}
