// The share of the sky that a ball hides, faded to nothing at three radii.
in vec3 to_centre;
out float hidden;

void main() {
    float squared = max(dot(to_centre, to_centre), 1.0);
    hidden = min(to_centre.z, 1.5) * inversesqrt(squared) / squared * max(1.0 - squared / 9.0, 0.0);
}
