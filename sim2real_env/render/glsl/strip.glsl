// Fragment helpers for reading a strip of tiles.
in vec2 at;
flat in int tile;
flat in vec2 band;  // where this tile starts in a strip that is 1 high, and its height

// This pixel's own texel, in a strip of the target's size.
vec4 own(sampler2D strip) { return textureLod(strip, vec2(at.x, band.x + band.y * at.y), 0.0); }

// A filtered read that never reaches into the next tile. `margin` is half a texel.
vec4 tap(sampler2D strip, vec2 place, float margin) {
    float y = clamp(place.y, margin, 1.0 - margin);
    return textureLod(strip, vec2(place.x, band.x + band.y * y), 0.0);
}
