// A rectangle over the whole tile, at the far plane.
uniform int tiles;
out vec2 at;  // 0 to 1 across the tile
flat out int tile;

void main() {
    const vec2 corners[6] = vec2[](vec2(0, 0), vec2(1, 0), vec2(0, 1), vec2(0, 1), vec2(1, 0), vec2(1, 1));
    at = corners[gl_VertexID];
    tile = gl_InstanceID;
    gl_Position = vec4(2.0 * vec2(at.x, (at.y + float(tile)) / float(tiles)) - 1.0, 1.0, 1.0);
}
