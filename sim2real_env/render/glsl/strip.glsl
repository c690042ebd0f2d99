// Fragment helpers for reading a strip of tiles.
uniform int tiles;
in vec2 at;
flat in int tile;
uniform ivec2 size;  // of a tile of the target

ivec2 pixel() { return ivec2(gl_FragCoord.xy) - ivec2(0, tile * size.y); }

// A filtered read that never reaches into the next tile.
vec4 tap(sampler2D strip, vec2 place, float rows) {
    float y = clamp(place.y, 0.5 / rows, 1.0 - 0.5 / rows);
    return textureLod(strip, vec2(place.x, (y + float(tile)) / float(tiles)), 0.0);
}
