"""The `:small` recipe, for a few thousand of one's own pictures on a laptop."""

from universal_vqa.models.interface import Values

# On top of the narrow recipe. A slice of so few pictures would choose a checkpoint by chance, so
# nothing is held out, and the last one counts.
SMALL: Values = {"epochs": 6, "batch_size": 32, "holdout": 0.0}
