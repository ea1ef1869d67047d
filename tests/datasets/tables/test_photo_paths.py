import pytest

from coatt_jax.datasets.tables.photos import PhotoFolder


def found(tmp_path, files, names):
    for name in files.split():
        (tmp_path / "top" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "top" / name).touch()
    paths, problems = PhotoFolder(tmp_path / "top").find(names)
    assert paths.keys() | problems.keys() == set(names)
    return [paths.get(name, "").rpartition("/top/")[2] for name in names]


@pytest.mark.parametrize(
    ("files", "name", "expected"),
    [
        ("5.png 6.png b/5.png b/6.png b/7.png", "7.png", ""),
        ("5.jpg 6.jpg b/5.png b/6.png b/7.png", "7", ""),
        ("5.png 6.png b/5.png b/6.png b/7.png", r"C:\me\scans\7.png", ""),
        ("5.png 6.png b/5.png b/6.png b/7.png", r"C:\me\scans\6.png", "6.png"),
        ("5.png 6.png b/5.png b/6.png b/7.png", "b/7.PNG", "b/7.png"),
        ("5.png masks/7.png", "7.png", ""),
        ("a/5.png b/a/5.png b/a/7.png", "a/7.png", ""),
        ("train/5.png test/7.png", "/data/train/7.png", ""),
        ("5.png more/7.png more/8.png", "7.png", "more/7.png"),
        ("cats/1.png cats/2.png cats/3.png dogs/1.png", "3", "cats/3.png"),
        ("new/p1/scan.png new/p2/scan.png", "/home/me/old/p2/scan.png", "new/p2/scan.png"),
        ("a/x/1.png b/x/1.png", r"D:\b\x\1.png", "b/x/1.png"),
        ("a/x/1.png b/x/1.png", r"D:\c\x\1.png", ""),
        ("1.png", "../elsewhere/1.png", "1.png"),
        ("my%1.png", "/data/upload/3/0a1b2c3d-my%251.png", "my%1.png"),
        ("a/1.png b/1.png", "/data/local-files/?d=pics/b/1.png", "b/1.png"),
    ],
)
def test_a_path_is_found_by_its_tail_and_never_among_namesakes(tmp_path, files, name, expected):
    assert found(tmp_path, files, [name]) == [expected]


def test_two_photos_do_not_share_one_file(tmp_path):
    assert found(tmp_path, "p2/scan.png", ["/d/p1/scan.png", "/d/p2/scan.png"]) == [
        "",
        "p2/scan.png",
    ]
    assert found(tmp_path, "one.png", ["/d/q1/one.png", "/d/q2/one.png"]) == ["", ""]
    assert found(tmp_path, "two.png", ["/a/p/two.png", "/b/p/two.png", "two"]) == ["two.png"] * 3
