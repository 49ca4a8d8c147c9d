"""Prints the objects in photos, and draws them beside each: MODEL LABELS PHOTO..."""

import sys
from pathlib import Path

import ingot


def main(model: str, labels: str, *photos: str) -> None:
    with ingot.Detector(model, labels) as detector:
        for photo in map(Path, photos):
            results = detector(photo)
            print(photo, results, sep="\n")
            results.save(photo.with_suffix(".boxes.jpg"))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
