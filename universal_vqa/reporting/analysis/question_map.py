"""Where synthetic and human questions lie among each other: the t-SNE of the paper's Figure 3."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from spacy.language import Language

from universal_vqa.errors import UserError
from universal_vqa.files import replacing
from universal_vqa.reporting.analysis.statistics import Census

NEIGHBOURS = 10
PERPLEXITY = 30


class QuestionMap:
    """A question is the mean of its word vectors, at unit length."""

    def __init__(self, censuses: Sequence[Census], nlp: Language):
        if not nlp.vocab.vectors.size:
            raise UserError(
                "The t-SNE needs a spaCy pipeline with word vectors, such as en_core_web_md. Name "
                "one with --pipeline, or add --points 0."
            )
        # A question that is asked again would be its own nearest neighbour.
        points = {
            (census.title, question.text.lower()): question.types.get("method", "")
            for census in censuses
            for question in census.sample
        }
        if len(points) <= NEIGHBOURS:
            raise UserError(f"{len(points)} different questions are too few to plot.")
        self.datasets = np.array([title for title, _ in points])
        self.groups = np.array([f"{t}: {m}" if m else t for (t, _), m in points.items()])
        self.vectors = normalize([nlp.make_doc(text).vector for _, text in points])

    def neighbours(self) -> dict[str, dict[str, float]]:
        """Which datasets each group's nearest questions come from. Unlike distances in the plot,
        this is measured among the vectors themselves."""
        index = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(self.vectors)
        nearest = index.kneighbors(return_distance=False)
        return {
            group: {
                f"neighbours from {title} (%)": 100
                * float(np.mean(self.datasets[nearest[self.groups == group]] == title))
                for title in dict.fromkeys(self.datasets.tolist())
            }
            for group in sorted(set(self.groups.tolist()))
        }

    def draw(self, path: Path, seed: int) -> None:
        perplexity = min(PERPLEXITY, len(self.vectors) / 4)
        places = TSNE(perplexity=perplexity, random_state=seed).fit_transform(self.vectors)
        figure = Figure(figsize=(9, 7), layout="constrained")
        axes = figure.subplots()
        for group in sorted(set(self.groups.tolist())):
            x, y = places[self.groups == group].T
            axes.scatter(x, y, s=7, alpha=0.6, linewidths=0, label=f"{group} ({len(x):,})")
        axes.set(title="t-SNE of the questions' mean word vectors", xticks=[], yticks=[])
        figure.legend(loc="outside right upper", markerscale=3, frameon=False)
        with replacing(path) as partial:
            figure.savefig(partial, format="png", dpi=130)
