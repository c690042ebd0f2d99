"""The GLSL shader: states in, scenes or painted frames out, many to a call."""

from sim2real_env.render.appearance import Appearance
from sim2real_env.render.painter import Painter
from sim2real_env.render.scenes import Renderer
from sim2real_env.render.shading import Lamp, Shading

__all__ = ["Appearance", "Lamp", "Painter", "Renderer", "Shading"]
