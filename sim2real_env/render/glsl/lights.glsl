// Each tile's light, as `Shading` lays it out. Vertex shaders read it, as that is once a corner.
uniform sampler2D lights;  // a row a tile

vec4 light_row(int column) { return texelFetch(lights, ivec2(column, gl_InstanceID), 0); }

// Gives tile units times depth, depth, and depth past the cell's centre.
mat4 lamp_view() { return mat4(light_row(0), light_row(1), light_row(2), light_row(3)); }
