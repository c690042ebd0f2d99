#include "strip.glsl"
#include "eye.glsl"
#include "room.glsl"
layout(location = 0) out vec4 out_colour;
layout(location = 1) out vec4 out_place;

void main() {
    out_place = room_place();
    out_colour = vec4(room_colour(out_place) * exp(vignetting()), 1.0);
}
