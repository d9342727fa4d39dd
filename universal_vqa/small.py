"""The `:small` recipe, for a few thousand of one's own pictures on a laptop."""

from universal_vqa.models.interface import Values

SMALL: Values = {}  # on top of the narrow recipe
