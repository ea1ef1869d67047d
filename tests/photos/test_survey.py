from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from coatt_jax.photos import survey


def test_processes_that_share_a_cache_read_each_photo_once(tmp_path, monkeypatch):
    paths, hashed = [str(tmp_path / f"{i}.png") for i in range(6)], []
    for shade, path in enumerate(paths):
        Image.new("L", (8, 8), 40 * shade).save(path)
    monkeypatch.setattr(survey, "is_deep", lambda image: hashed.append(image.fp.name))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(survey.survey, [paths] * 3, [str(tmp_path / "cache")] * 3))
    assert sorted(hashed) == paths
    assert all(list(photos) == paths and not problems for photos, problems in found)
