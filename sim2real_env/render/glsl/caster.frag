// Coverage and two moments of depth, which unlike depth itself can be blurred.
in float depth;
out vec4 moments;

void main() { moments = vec4(1.0, depth, depth * depth, 0.0); }
