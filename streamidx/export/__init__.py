"""An index in forms that other programs read."""
