import dataclasses

import numpy as np
import toy_chains as toy

from tfmcgan import classifier


def test_the_cache_is_used_keyed_by_labels_and_mended(monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    world = toy.Blobs()
    data, fresh = world.data(200), world.data(100)
    x = fresh.take(slice(None))
    features, classes = classifier.Classifier(data)(x)
    np.testing.assert_array_equal(classes, fresh.labels)
    (cached,) = tmp_path.rglob("*.npz")

    trainings = []
    monkeypatch.setattr(classifier, "_train", lambda *_: trainings.append(1))
    np.testing.assert_array_equal(classifier.Classifier(data)(x)[0], features)
    assert not trainings
    classifier.Classifier(dataclasses.replace(data, labels=3 - data.labels))
    assert len(trainings) == 1
    cached.write_bytes(cached.read_bytes()[:1000])
    classifier.Classifier(data)
    assert len(trainings) == 2
