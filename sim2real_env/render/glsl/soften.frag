// A filter from bilinear reads: a tent eight texels wide or, to halve the size, four wide or a box.
#include "strip.glsl"
uniform sampler2D source;
out vec4 moments;

#if defined(BOX)
const int reads = 1;
const vec2 offsets = vec2(0.0), weights = vec2(1.0);
#elif defined(HALVED)
const int reads = 2;
const vec2 offsets = vec2(-5, 5) / 6.0, weights = vec2(0.5);
#else
const int reads = 4;
const vec4 offsets = vec4(-3, -1, 1, 3), weights = vec4(1, 2, 2, 1) / 6.0;
#endif

void main() {
    moments = vec4(0);
    for (int y = 0; y < reads; y++)
        for (int x = 0; x < reads; x++)
            moments += weights[x] * weights[y]
                * tap(source, at + vec2(offsets[x], offsets[y]) / SOURCE_ROWS, 0.5 / SOURCE_ROWS);
}
