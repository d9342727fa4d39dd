"""What a sweep has to work with: the prepared data, narrowed by the user's choices."""

import re
from collections.abc import Sequence
from pathlib import Path

from universal_vqa import plugins
from universal_vqa.data.catalog import Dataset, kind_of, open_dataset, prepared_names
from universal_vqa.models import model_class

DEMO_NAME = re.compile("demo(_.*)?")


class Scope:
    def __init__(
        self, root: Path, datasets: Sequence[str] = (), models: Sequence[str] = (), kind: str = ""
    ):
        """Whatever is left empty is the table's to choose."""
        self.root, self._named, self._kind = root, bool(datasets), kind
        names = datasets or [name for name in prepared_names(root) if not DEMO_NAME.fullmatch(name)]
        self._datasets = {name: open_dataset(root, name) for name in names}
        plugins.allow_named(*models, kind)
        self._models = list({name: model_class(name) for name in models})
        self.passed_over: list[str] = []

    def dataset(self, name: str) -> Dataset:
        return self._datasets[name]

    def datasets(self, usually: Sequence[str] = ()) -> list[Dataset]:
        """Those that the user named, or else those of the `usually` wanted kinds."""
        every = self._named or not usually
        return [dataset for dataset in self._datasets.values() if every or dataset.kind in usually]

    def models(self, usually: Sequence[str]) -> Sequence[str]:
        return self._models or usually

    def kinds(self, dataset: Dataset, wanted: Sequence[str]) -> list[str]:
        """Which of those kinds of features it has, in their order."""
        if self._kind:
            suits = plugins.is_plugin(self._kind) or kind_of(self._kind) in map(kind_of, wanted)
            wanted = [self._kind] if suits else []
        return [name for name in wanted if name in dataset.store_names()]

    def features(self, dataset: Dataset, wanted: Sequence[str]) -> str:
        """The first of those, or else nothing and a note."""
        if kinds := self.kinds(dataset, wanted):
            return kinds[0]
        names = [kind for kind in wanted if kind == kind_of(self._kind)] or wanted
        self.pass_over(f"{dataset.name} has no features of the kind {' or '.join(names)}")
        return ""

    def pass_over(self, reason: str) -> None:
        if reason not in self.passed_over:
            self.passed_over.append(reason)
