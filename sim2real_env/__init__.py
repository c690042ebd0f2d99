"""Photos of a robot cell in; a Gymnasium environment that looks like its camera feed out."""
