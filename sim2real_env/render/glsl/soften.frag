// A tent filter eight texels wide, from sixteen bilinear reads.
#include "strip.glsl"
uniform sampler2D source;
uniform float source_rows;
out vec4 moments;

void main() {
    const vec4 offsets = vec4(-3, -1, 1, 3), weights = vec4(1, 2, 2, 1) / 6.0;
    moments = vec4(0);
    for (int y = 0; y < 4; y++)
        for (int x = 0; x < 4; x++)
            moments += weights[x] * weights[y]
                * tap(source, at + vec2(offsets[x], offsets[y]) / source_rows, source_rows);
}
