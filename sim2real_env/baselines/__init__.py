"""TRITON as published and its rivals, for comparison. The core imports none of this."""
