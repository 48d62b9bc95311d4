"""Embeddings in and out."""

import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def fitted(fewshot, blobs):
    features, labels = blobs()
    np.savez("train.npz", features=features, labels=labels)
    fewshot("fit", "train.npz", "-o", "model", "--method", "prototype")
    return features, labels


def answers(fewshot, path):
    records = fewshot("predict", "model", path, "--json").records
    return [(record["scores"], record["novelty"]) for record in records]


def npy_bytes(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


def zip_of(path, features):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("features.npy", features)


def test_every_type_and_layout_gives_the_same_answers(fewshot, fitted):
    features = np.tile(fitted[0], (5, 1))  # more rows than one tile of the transposition
    features[0, :2] = 3e-6, -0.0  # subnormal in float16
    for dtype in ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8", "i1", ">i2", "<i8"]:
        typed = (features * (1 if "f" in dtype else 20)).astype(dtype)
        np.savez("plain.npz", features=typed.astype(np.float32))
        np.savez("c.npz", features=typed)
        np.savez_compressed("fortran.npz", features=np.asfortranarray(typed))
        expected = answers(fewshot, "plain.npz")
        assert answers(fewshot, "c.npz") == answers(fewshot, "fortran.npz") == expected, dtype


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_zip64_records_of_very_large_archives(fewshot, fitted, monkeypatch, save):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    save("wide.npz", labels=fitted[1], features=fitted[0])
    assert b"PK\6\6" in Path("wide.npz").read_bytes()
    assert answers(fewshot, "wide.npz") == answers(fewshot, "train.npz")


def test_later_header_versions_and_any_file_name(fewshot, fitted):
    for version in [(2, 0), (3, 0)]:
        zip_of("unnamed", npy_bytes(fitted[0], version=version))
        assert answers(fewshot, "unnamed") == answers(fewshot, "train.npz")


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (np.array([-3, 7], ">i4"), ["-3", "7"]),
        (np.array([0, 2**64 - 1], "u8"), ["0", str(2**64 - 1)]),
        (np.array([1.0, 2.0]), ["1", "2"]),
        (np.array([[4], [5]]), ["4", "5"]),
        (np.array([False, True]), ["False", "True"]),
        (np.array([b"cat", b"horse"]), ["cat", "horse"]),
        (np.array(["Möwe", "고양이🐈"], ">U4"), ["Möwe", "고양이🐈"]),
    ],
)
def test_kinds_of_labels(fewshot, blobs, values, names):
    features, labels = blobs(classes=2)
    np.savez("train.npz", features=features, labels=values[labels])
    fewshot("fit", "train.npz", "-o", "model")
    assert fewshot.classes("model") == dict.fromkeys(names, 6)


def test_twelve_integer_labels(fewshot, blobs):
    features, labels = blobs(classes=12)
    np.savez("train.npz", features=features, labels=labels)
    fewshot("fit", "train.npz", "-o", "model")
    assert list(fewshot.classes("model")) == [str(label) for label in range(12)]
    records = fewshot("predict", "model", "train.npz", "--json").records
    assert [max(each["scores"], key=each["scores"].get) for each in records] == list(
        map(str, labels)
    )
    assert records[3]["path"] == "train.npz#3"


def test_groups_stay_on_one_side(fewshot, blobs):
    features, labels = blobs()
    groups = np.where(labels == 2, -1, np.arange(len(labels)))
    np.savez("train.npz", features=features, labels=labels, groups=groups)
    assert fewshot("evaluate", "train.npz", "--json").records[0]["untested"] == ["2"]


def test_bad_arrays_are_named(fewshot, blobs):
    features, labels = blobs()
    holed = features.copy()
    holed[4, 2] = np.nan
    for arrays, message in [
        ({"labels": labels.astype(object)}, "astype(str)"),
        ({"labels": labels[1:]}, "labels has 17 rows instead of 18"),
        ({"labels": np.eye(3)[labels]}, "one value in each row"),
        ({"labels": labels + 0.5}, "row 0"),
        ({"labels": np.array(["a", "", "b"])[labels]}, "label of row 6 is empty"),
        ({"labels": None}, '"labels"'),
        ({"features": None}, '"features"'),
        ({"features": features[0]}, "matrix"),
        ({"features": features.astype(complex)}, "<c16"),
        ({"features": np.zeros(18, "f4,f4")}, "structured"),
        ({"features": holed}, "row 4 holds NaN"),
        ({"features": features.astype(float) * 1e300}, "infinity"),
        ({"features": np.full((18, 4), np.inf, "f2")}, "infinity"),
        ({"features": features[:0], "labels": labels[:0]}, "no embeddings"),
        ({"backbone": "{"}, "identity"),
    ]:
        arrays = {"features": features, "labels": labels, **arrays}
        np.savez("bad.npz", **{name: array for name, array in arrays.items() if array is not None})
        line = fewshot.refuses("fit", "bad.npz", "-o", "model")
        assert "bad.npz" in line and message in line
    assert not Path("model").exists()


def test_damaged_archives(fewshot, fitted):
    whole = Path("train.npz").read_bytes()
    flipped = bytearray(whole)
    flipped[400] ^= 1
    for content, message in [
        (whole[:-30], "cut short"),
        (b"", "cut short"),
        (flipped, "checksum"),
        (npy_bytes(fitted[0]), "numpy.savez"),
    ]:
        Path("bad.npz").write_bytes(content)
        assert message in fewshot.refuses("predict", "model", "bad.npz")
    zip_of(
        "bad.npz", npy_bytes(fitted[0]).replace(b"(18, 16), }" + b" " * 9, b"(9999999999, 16), } ")
    )
    assert "shape" in fewshot.refuses("predict", "model", "bad.npz")


@pytest.mark.parametrize(("size", "message"), [(1 << 30, "100 times"), (1 << 36, "32 GiB")])
def test_inflated_size_is_refused_unread(fewshot, size, message):
    with zipfile.ZipFile("bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("features.npy", bytes(1000))
        archive.filelist[0].file_size = size  # for the central directory
    assert message in fewshot.refuses("info", "bomb.npz")


def test_embed_writes_what_numpy_reads(fewshot):
    odd = os.fsdecode(b"photos/wren/burst/caf\xe9.jpg")
    Path(odd).parent.mkdir()
    shutil.copy("new.jpg", odd)
    fewshot("embed", "photos", "-o", "photos.npz")
    saved = np.load("photos.npz")
    identity = json.loads(str(saved["backbone"]))
    assert identity["name"] == "facebook/dinov2-small"
    assert (saved["features"].dtype, saved["features"].shape) == ("f4", (25, identity["width"]))
    assert list(saved["labels"]) == [Path(path).parts[1] for path in saved["paths"]]
    assert list(saved["paths"][saved["groups"] != ""]) == [odd]
    fewshot("embed", "photos", "-o", "again.npz")
    assert Path("again.npz").read_bytes() == Path("photos.npz").read_bytes()


def test_embeddings_stand_for_their_images(fewshot):
    fewshot("embed", "photos", "-o", "photos.npz")
    fewshot("embed", "unlabelled", "-o", "loose.npz")
    assert "labels" not in np.load("loose.npz")
    fewshot("fit", "photos.npz", "-o", "model", "--method", "logistic")
    fewshot("fit", "photos", "-o", "direct", "--method", "logistic")
    expected = fewshot("predict", "direct", "unlabelled", "--json").out
    assert fewshot("predict", "model", "unlabelled", "--json").out == expected
    assert fewshot("predict", "model", "loose.npz", "--json").out == expected


def test_embeddings_of_another_origin(fewshot, fitted):
    fewshot("embed", "test", "-o", "other.npz", "--set", "embedding=standard")
    for arguments in [
        ("predict", "birds.fewshot", "other.npz"),
        ("add", "birds.fewshot", "other.npz"),
        ("fit", "photos", "-o", "new", "--method", "cosine", "--unlabelled", "other.npz"),
    ]:
        assert "other.npz" in fewshot.refuses(*arguments)
    other = ("--backbone", "microsoft/resnet-50")
    assert "resnet-50" in fewshot.refuses("fit", "other.npz", "-o", "new", *other)
    assert "no effect" in fewshot.refuses("evaluate", "other.npz", *other, status=2)
    assert "external" in fewshot.refuses("predict", "model", "new.jpg")


def test_embeddings_without_an_identity_are_taken_on_trust(fewshot):
    fewshot("embed", "finch", "-o", "finch.npz")
    np.savez("bare.npz", features=np.load("finch.npz")["features"])
    assert "assuming" in fewshot("add", "birds.fewshot", "--label", "finch", "bare.npz").err
    assert fewshot("predict", "birds.fewshot", "bare.npz").out.count("\tfinch\t") == 3
