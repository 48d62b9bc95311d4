"""Folders and labels as people really have them."""

import csv
import io
import os
import shutil
import struct
from pathlib import Path

import numpy as np
from PIL import Image

BIRDS = {"robin": 8, "sparrow": 8, "wren": 8}


def test_litter_is_neither_class_nor_shot(fewshot):
    for name in (".DS_Store", "._a.jpg", "Thumbs.db", "desktop.ini", "notes.txt", "1.xmp"):
        Path("photos", name).write_text("litter")
        Path("photos/wren", name).write_text("litter")
    for folder in ("__MACOSX", ".ipynb_checkpoints", "wren/.ipynb_checkpoints"):
        shutil.copytree("finch", f"photos/{folder}")
    fewshot("fit", "photos/", "-o", "model")
    assert fewshot.classes("model") == BIRDS
    assert len(fewshot("predict", "model", "photos", "--json").records) == 24


def test_an_empty_class_is_named(fewshot):
    Path("photos/heron").mkdir()
    assert "heron" in fewshot.refuses("fit", "photos", "-o", "model")


def test_loose_images_are_named(fewshot):
    shutil.copy("new.jpg", "photos/loose.jpg")
    assert "loose.jpg" in fewshot.refuses("fit", "photos", "-o", "model")


def test_embed_keeps_the_labels_beside_a_stray_image(fewshot):
    shutil.copy("new.jpg", "photos/loose.jpg")
    Path("photos/heron").mkdir()
    messages = fewshot("embed", "photos", "-o", "photos.npz", status=1).err
    assert "loose.jpg" in messages and "heron" in messages
    assert list(np.load("photos.npz")["labels"]) == [bird for bird in BIRDS for _ in range(8)]


def test_embed_never_drops_damaged_idx_labels(fewshot):
    Path("images").write_bytes(struct.pack(">4I", 0x803, 2, 1, 1) + b"\1\2")
    fewshot("embed", "images", "-o", "unlabelled.npz")
    Path("labels").write_bytes(struct.pack(">2I", 0x801, 1) + b"\1")
    assert "1 labels for 2 images" in fewshot.refuses("embed", "images", "-o", "labelled.npz")


def test_subfolders_and_links_are_read_once(fewshot):
    Path("finch").rename("photos/wren/more")
    Path("photos/wren/again").symlink_to("more")
    Path("photos/wren/more/loop").symlink_to("..")
    Path("photos/robin/linked.jpg").symlink_to("../../new.jpg")
    fewshot("fit", "photos", "-o", "model")
    assert fewshot.classes("model") == {"robin": 9, "sparrow": 8, "wren": 11}


def test_awkward_labels_survive_in_the_c_locale(fewshot, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    labels = ["고양이", "Möwe", 'a "b", c', "back\\slash", "new\nline\x1b[2J\x9b"]
    for number, label in enumerate(labels):
        Path(f"base/class{number}").rename(f"base/{label}")
    fewshot("fit", "base", "-o", "model")
    fewshot("rename", "model", "class5", "<b>x</b>")
    assert set(fewshot.classes("model")) == {*labels, "<b>x</b>"}
    paths = [f"base/{label}/1.jpg" for label in labels]
    records = fewshot("predict", "model", *paths, "--json").records
    assert [(each["path"], each["label"]) for each in records] == list(
        zip(paths, labels, strict=True)
    )
    rows = list(csv.DictReader(io.StringIO(fewshot("predict", "model", *paths, "--csv").out)))
    assert [row["label"] for row in rows] == [*labels[:4], r"new\x0aline\x1b[2J\u009b"]
    assert fewshot("predict", "model", *paths).out.count("\n") == len(paths)
    for arguments in [("info", "model"), ("info", "model", "--examples"), ("evaluate", "base")]:
        assert "고양이" in fewshot(*arguments).out


def test_file_names_that_are_not_utf8(fewshot):
    for raw in (
        b"caf\xe9",
        b"\xc0\xaf",
        b"\xed\xa0\x80",
        b"\xf4\x90\x80\x80",
        b"\xff",
        b"\xe2\x82",
    ):
        name = os.fsdecode(b"photos/wren/" + raw + b".jpg")
        shutil.copy("photos/wren/1.jpg", name)
        [record] = fewshot("predict", "birds.fewshot", name, "--json").records
        assert "\ufffd" in record["path"] and record["label"] == "wren"
    fewshot("fit", "photos", "-o", "model")
    assert r"caf\xe9.jpg" in fewshot("predict", "model", "photos").out


def test_no_cell_becomes_a_formula(fewshot):
    names = ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "a;=1"]
    for name in names:
        shutil.copy("new.jpg", name)
    fewshot("rename", "birds.fewshot", "sparrow", "=2+2")
    fewshot("rename", "birds.fewshot", "--", "robin", "-1")
    text = fewshot("predict", "birds.fewshot", "--csv", "--", *names, "=gone", status=1).out
    rows = list(csv.reader(io.StringIO(text)))
    assert len(rows) == len(names) + 2 and {len(row) for row in rows} == {8}
    assert rows[1][:2] == ["'=1+1", "'=2+2"] and '"a;=1"' in text
    cells = {cell.strip() for row in rows for cell in row} - {"-1"}
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_rare_classes_are_not_buried(fewshot):
    random, robin = np.random.default_rng(0), np.asarray(Image.open("photos/robin/1.jpg"))
    for number in range(9, 301):
        shifted = (robin[::4, ::4] + random.normal(0, 12, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(shifted).save(f"photos/robin/{number}.jpg")
    for number in range(2, 9):
        Path(f"photos/wren/{number}.jpg").unlink()
    fewshot("fit", "photos", "-o", "model")
    assert fewshot.classes("model") == {"robin": 300, "sparrow": 8, "wren": 1}
    assert fewshot("predict", "model", "test/wren").out.count("\twren\t") == 4
    assert fewshot("evaluate", "photos").out.endswith(" wren\n")


def test_one_class_only(fewshot):
    shutil.copytree("photos/robin", "one/robin")
    fewshot("fit", "one", "-o", "model")
    text = fewshot("predict", "model", "photos/robin/1.jpg", "new.jpg", "--csv").out
    rows = [
        (row["label"], row["runner_up"], row["unknown"])
        for row in csv.DictReader(io.StringIO(text))
    ]
    assert rows == [("robin", "", "false"), ("robin", "", "true")]


def test_bursts_give_no_false_confidence(fewshot):
    """The labels mean nothing, so only a copy across the hold-out could beat chance."""
    random = np.random.default_rng(0)
    for shot in range(24):
        folder = Path(f"bursts/class{shot % 3}")
        folder.mkdir(parents=True, exist_ok=True)
        picture = random.integers(2, 254, (4, 4, 3))
        for frame in range(4):
            shaken = (picture + random.integers(-1, 2, picture.shape)).astype(np.uint8)
            Image.fromarray(shaken).resize((32, 32)).save(folder / f"{shot}-{frame}.png")
    [result] = fewshot("evaluate", "bursts", "--method", "nearest", "--json").records
    assert result["accuracy"] < 0.7 and result["known_flagged"] < 0.3


def test_an_episode_asks_for_too_much(fewshot):
    line = fewshot.refuses("evaluate", "photos", "--ways", 3, "--shots", 5, "--queries", 6)
    assert "robin" in line and "8" in line and "11" in line
    line = fewshot.refuses("evaluate", "photos", "--ways", 4, "--shots", 1, "--queries", 1)
    assert "3" in line and "4" in line
