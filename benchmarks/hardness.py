"""Real indents, against a threshold and `minAreaRect` script. Usage: hardness.py DATA"""

import json
import logging
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from common import print_table

import nital

# A length further than this from every reference is another object.
MATCH_TOLERANCE = 0.25


def measure_with_nital(path, test):
    indents = nital.run_hardness(path, test=test, pixel_size_um=1).images[0].indents
    return [np.mean(indent["diagonals_um"]) for indent in indents]


def measure_with_threshold(path, test):
    """The usual script: Otsu's threshold, then the rectangles round the largest dark regions inside the frame."""
    grey = cv2.GaussianBlur(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (5, 5), 0)
    mask = cv2.threshold(grey, 0, 255, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    inner = [one for one in contours if one.min() > 0 and (one.max(axis=0) < np.array(grey.shape[::-1]) - 1).all()]
    largest = max(map(cv2.contourArea, inner), default=0)
    sides = [cv2.minAreaRect(one)[1] for one in inner if cv2.contourArea(one) > largest / 2]
    return [np.hypot(*pair) for pair in sides]


def match_lengths(found, expected):
    """The relative errors of the references that were found, and how many other objects were reported."""
    if len(found) == len(expected):
        errors = np.abs(np.sort(found) / np.sort(expected) - 1)
    else:
        errors = np.sort([min((abs(one / length - 1) for one in found), default=1) for length in expected])[
            : len(found)
        ]
    errors = errors[errors < MATCH_TOLERANCE]
    return errors.tolist(), len(found) - len(errors)


def score_method(method, directory, cases):
    errors, false_count, seconds = [], 0, []
    method(directory / cases[0]["file"], "HV1")
    for case in cases:
        start = time.process_time()
        found = method(directory / case["file"], case["options"]["test"])
        seconds.append(time.process_time() - start)
        own_errors, own_false_count = match_lengths(found, case["expected"]["diagonals"])
        errors, false_count = errors + own_errors, false_count + own_false_count
    errors, total = np.array(errors), sum(len(case["expected"]["diagonals"]) for case in cases)
    shares = [f"{np.median(errors):.2%}", f"{errors.mean():.2%}", f"{np.mean(errors <= 0.03):.0%}"]
    return [f"{len(errors)} of {total}", false_count, *shares, f"{np.median(seconds):.2f}"]


def main(directory):
    cases = json.loads((directory / "cases.json").read_text(encoding="utf-8"))
    indented = [case for case in cases if case.get("analysis") == "hardness"]
    methods = {"nital": measure_with_nital, "threshold and minAreaRect": measure_with_threshold}
    header = ["method", "found", "false", "median error", "mean error", "within 3%", "median processor seconds"]
    print_table(header, [[name, *score_method(method, directory, indented)] for name, method in methods.items()])
    others = [directory / case["file"] for case in cases if case not in indented]
    rows = [[test, [path.name for path in others if measure_with_nital(path, test)]] for test in ("HV1", "HK1")]
    print_table(["test", f"which of {len(others)} images without indents get one"], rows)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(Path(sys.argv[1]) / "real")
