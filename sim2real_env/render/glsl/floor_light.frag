#include "strip.glsl"
#include "floor_light.glsl"
uniform float unshadowed;  // under 1 where light that bounces off a part may brighten the table
out vec4 light;

void main() { light = vec4(unshadowed * floor_light(), 1.0); }
