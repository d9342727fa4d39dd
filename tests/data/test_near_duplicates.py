import numpy as np
import pytest

from universal_vqa.data.feature_store import Extractor, FeatureStore, writing_store
from universal_vqa.data.near_duplicates import near_duplicates


@pytest.mark.parametrize(
    ("settings", "same"), [({}, {"copy", "alike"}), ({"only_objects": True}, {"copy"})]
)
def test_a_few_objects_must_be_more_alike_than_a_whole_picture(tmp_path, settings, same):
    rng, extractor = np.random.default_rng(0), Extractor("detector", 64, settings)
    boxes = np.sort(rng.random((6, 2, 2)), 1).reshape(6, 4)
    learned = {str(i): rng.standard_normal((6, 64)) for i in range(30)}
    noise = rng.standard_normal((6, 64))
    scored = {"copy": learned["0"] + 0.1 * noise, "alike": learned["1"] + 0.9 * noise, "new": noise}
    for name, images in {"learned": learned, "scored": scored}.items():
        with writing_store(tmp_path / name, extractor) as writer:
            for image, features in images.items():
                writer.add(image, features, boxes)
    here, there = FeatureStore(tmp_path / "scored"), FeatureStore(tmp_path / "learned")
    assert near_duplicates(scored, here, learned, there).keys() == same
