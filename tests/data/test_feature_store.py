import resource

import numpy as np
import pytest

from universal_vqa.data import feature_store
from universal_vqa.data.feature_store import Extractor, FeatureStore, Regions, writing_store
from universal_vqa.errors import UserError
from universal_vqa.files import read_json, write_json

EXTRACTOR = Extractor("test", width=3, settings={"weights": "a"})


def image(count):
    return np.full((count, 3), count, np.float32), np.full((count, 4), count / 10, np.float32)


def fill(folder, counts):
    with writing_store(folder, EXTRACTOR) as writer:
        for count in counts:
            writer.add(f"image{count}", *image(count))


def test_images_come_back_padded_and_masked_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_store, "SHARD_BYTES", 60)
    fill(tmp_path, [1, 2, 3])
    fill(tmp_path, [4])
    store, regions = FeatureStore(tmp_path), Regions.blank(2, 5, 3)
    store.read_into(regions, [0, 1], np.array([store.rows["image4"], store.rows["image1"]]))
    assert len(store.shards) == 3
    assert regions.mask.sum(1).tolist() == [4, 1]
    assert regions.features[..., 0].tolist() == [[4, 4, 4, 4, 0], [1, 0, 0, 0, 0]]
    np.testing.assert_allclose(regions.boxes[:, 0, 0], [0.4, 0.1])


@pytest.mark.parametrize("value", [1e6, np.nan])
def test_a_value_that_half_precision_cannot_hold_is_refused_and_the_rest_kept(tmp_path, value):
    with pytest.raises(UserError, match="huge"), writing_store(tmp_path, EXTRACTOR) as writer:
        writer.add("fine", *image(2))
        writer.add("huge", np.full((1, 3), value), np.zeros((1, 4)))
    assert list(FeatureStore(tmp_path).rows) == ["fine"]


def test_features_from_other_weights_are_not_mixed_in(tmp_path):
    fill(tmp_path, [1])
    other = Extractor("test", width=3, settings={"weights": "b"})
    with pytest.raises(UserError, match="cannot be mixed"), writing_store(tmp_path, other):
        pass


def test_a_shard_without_its_index_is_dropped(tmp_path):
    fill(tmp_path, [1])
    (tmp_path / "shard-0-killed.array_record").write_bytes(b"half")
    fill(tmp_path, [2])
    assert sorted(FeatureStore(tmp_path).rows) == ["image1", "image2"]
    assert len(list(tmp_path.glob("*.array_record"))) == 2


def test_a_full_disk_is_a_message_and_keeps_earlier_shards(tmp_path):
    fill(tmp_path, [1])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(UserError, match="disk space"):
            fill(tmp_path, range(20_000, 20_010))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(FeatureStore(tmp_path).rows) == ["image1"]


def test_a_truncated_shard_is_named(tmp_path):
    fill(tmp_path, [1])
    (shard,) = tmp_path.glob("*.array_record")
    shard.write_bytes(shard.read_bytes()[:100])
    with pytest.raises(UserError, match=shard.name):
        FeatureStore(tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    fill(tmp_path, [1])
    write_json(tmp_path / "store.json", read_json(tmp_path / "store.json") | {"format": 3})
    with pytest.raises(UserError, match="format version 3"):
        FeatureStore(tmp_path)
