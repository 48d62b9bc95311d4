"""The body of scripts/demo, in the standard library alone: demo.py COMMAND OUTPUT [DIR]."""

import gzip
import json
import random
import shutil
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

SHOTS, MOST_UNSEEN_PER_CLASS = 5, 50
METHODS = ["prototype", "cosine", "auto"]
FASHION = Path("/usr/share/datasets/fashion-mnist")
GARMENTS = ["T-shirt", "trousers", "pullover", "dress", "coat"]
GARMENTS += ["sandal", "shirt", "sneaker", "bag", "ankle boot"]
SIDE = 28
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic"}
IMAGE_SUFFIXES |= {".heif", ".avif", ".pbm", ".pgm", ".ppm", ".pnm"}

# By label: each image as its file, or as Fashion-MNIST's pixels.
Classes = dict[str, list[Path | bytes]]


def grey_png(pixels: bytes) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + pixels[start : start + SIDE] for start in range(0, len(pixels), SIDE))
    header = b"IHDR" + struct.pack(">2I5B", SIDE, SIDE, 8, 0, 0, 0, 0)
    chunks = [header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def read_fashion() -> Classes:
    if not FASHION.is_dir():
        sys.exit(f"{FASHION} is missing: install dataset-fashion-mnist, or run scripts/demo DIR")
    pixels = gzip.decompress((FASHION / "t10k-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((FASHION / "t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    classes: Classes = {name: [] for name in GARMENTS}
    for index, label in enumerate(labels):
        classes[GARMENTS[label]].append(pixels[index * SIDE**2 : (index + 1) * SIDE**2])
    return classes


def read_folder(folder: Path) -> Classes:
    classes: Classes = {}
    for subfolder in sorted(filter(Path.is_dir, folder.iterdir())):
        for path in sorted(subfolder.rglob("*")):
            hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if path.suffix.lower() in IMAGE_SUFFIXES and not hidden:
                classes.setdefault(subfolder.name, []).append(path.resolve())
    if not any(len(images) > 1 for images in classes.values()):
        sys.exit(f"{folder} needs one subfolder per class, with two images or more")
    return classes


def lay_out(folder: Path, images: list[Path | bytes]) -> int:
    for number, image in enumerate(images, start=1):
        folder.mkdir(parents=True, exist_ok=True)
        if isinstance(image, Path):
            (folder / f"{number}-{image.name}").symlink_to(image)
        else:
            (folder / f"{folder.name}-{number}.png").write_bytes(grey_png(image))
    return len(images)


def split(classes: Classes, output: Path) -> tuple[int, int]:
    """Fills examples/ and unseen/ at random, and returns the number of images in each."""
    examples = unseen = 0
    shuffler = random.Random(0)
    for label, images in classes.items():
        shuffler.shuffle(images)
        shots = max(1, min(SHOTS, len(images) - 1))
        examples += lay_out(output / "examples" / label, images[:shots])
        unseen += lay_out(output / "unseen" / label, images[shots:][:MOST_UNSEEN_PER_CLASS])
    return examples, unseen


def main(command: str, output_name: str, source: str | None = None) -> None:
    output = Path(output_name)

    def fewshot(*arguments: str) -> tuple[bytes, float]:
        print("$ fewshot", *arguments, flush=True)
        start = time.perf_counter()
        result = subprocess.run([command, *arguments], cwd=output, stdout=subprocess.PIPE)
        if result.returncode:
            sys.exit(1)
        return result.stdout, time.perf_counter() - start

    if source and Path(source).resolve().is_relative_to(output.resolve()):
        sys.exit(f"{source} lies in {output}, which the demo makes afresh: copy it elsewhere")
    classes = read_folder(Path(source)) if source else read_fashion()
    shutil.rmtree(output, ignore_errors=True)
    examples, unseen = split(classes, output)

    fewshot("pull", "facebook/dinov2-small")
    _, embedding = fewshot("embed", "unseen", "-o", "unseen.npz")
    table = [f"{'':<10}{'accuracy':>10}{'learning':>12}{'classifying':>14}"]
    for method in METHODS:
        model = f"{method}.fewshot"
        _, learning = fewshot("fit", "examples", "-o", model, "--method", method)
        result, answering = fewshot("evaluate", model, "unseen.npz", "--json")
        accuracy, each = json.loads(result)["accuracy"], 1000 * (embedding + answering) / unseen
        table.append(f"{method:<10}{accuracy:>10.1%}{learning:>10.2f} s{each:>11.1f} ms")
    fewshot("predict", "auto.fewshot", "unseen.npz", "--report", "report.html")

    print(
        f"\nLearned {len(classes)} classes from {examples} images, and classified {unseen} others."
    )
    print("Times are of whole commands: learning in all, classifying per image.\n")
    print(*table, sep="\n")
    print(f"\nSee the answers with their pictures in {output / 'report.html'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
