"""Finding an image by the name that a person wrote, and naming its outputs."""

import ntpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath, PureWindowsPath

from nital.errors import NitalError
from nital.io.discovery import ImageRef
from nital.io.formats.detect import IMAGE_SUFFIXES
from nital.text import fold_name, format_name_list

MAX_NAME_LENGTH = 120
MAX_NAME_BYTES = 240  # of the 255 that file systems allow, less a suffix


def check_file_name(name: str) -> str:
    """`name`, if it is one path component that Windows, macOS and Linux can all store and do not hide."""
    is_too_long = len(name) > MAX_NAME_LENGTH or len(name.encode(errors="replace")) > MAX_NAME_BYTES
    if is_too_long or not re.fullmatch(r"(?!\.)[^\\/:\ud800-\udfff]+", name) or ntpath.isreserved(name):
        raise NitalError(
            f"{name!r} cannot name a file. Use up to {MAX_NAME_LENGTH} characters ({MAX_NAME_BYTES} bytes of UTF-8), "
            'without \\ / : * ? " < > |, a leading or trailing dot, or a Windows device name such as NUL.'
        )
    return name


def strip_suffix(name: str) -> str:
    """`A/1.jpg` gives `A/1`, and `stack.tif#2` gives `stack#2`."""
    match = re.fullmatch(r"(.*[^/])(\.\w+)(#\d+)?", name)
    return match[1] + (match[3] or "") if match and match[2].lower() in IMAGE_SUFFIXES else name


def assign_output_names(refs: Sequence[ImageRef]) -> dict[str, str]:
    """By id, a relative path to append a suffix to. `a.png` beside `a.jpg` gives `a_png` and `a_jpg`."""
    plain = Counter(fold_name(strip_suffix(ref.id)) for ref in refs)
    taken = {name for name, count in plain.items() if count == 1}
    names = {}
    for ref in refs:
        name = strip_suffix(ref.id)
        if plain[fold_name(name)] > 1:
            name = base = re.sub(r"\.(?=[^./]*$)", "_", ref.id)
            number = 1
            while fold_name(name) in taken:
                number += 1
                name = f"{base}_{number}"
            taken.add(fold_name(name))
        names[ref.id] = name
    return names


class ImageIndex:
    """Looks images up as people write them: by id, bare name or longer path, in any letter case, with any suffix."""

    def __init__(self, refs: Sequence[ImageRef]) -> None:
        self._refs = refs
        self._levels: list[dict[str, list[ImageRef]]] = [defaultdict(list) for _ in range(5)]
        exact, folded, tails, stems, stem_tails = self._levels
        for ref in refs:
            exact[ref.id].append(ref)
            folded[fold_name(ref.id)].append(ref)
            stems[fold_name(strip_suffix(ref.id))].append(ref)
            parts = fold_name(ref.path.as_posix() + ("" if ref.page is None else f"#{ref.page + 1}")).split("/")
            for tail in ("/".join(parts[start:]) for start in range(len(parts))):
                tails[tail].append(ref)
                stem_tails[strip_suffix(tail)].append(ref)

    def find_candidates(self, name: str) -> list[ImageRef]:
        """The images that fit best; several where the name is ambiguous."""
        path = str(PurePosixPath(name.strip().replace("\\", "/")))
        keys = [name, fold_name(path), fold_name(path), fold_name(strip_suffix(path)), fold_name(strip_suffix(path))]
        for level, key in zip(self._levels, keys, strict=True):
            if key in level:
                return level[key]
        if PureWindowsPath(path).anchor:  # a full path from before the directory moved
            parts = fold_name(path).split("/")
            tails = ("/".join(parts[start:]) for start in range(len(parts)))
            return next((self._levels[1][tail] for tail in tails if tail in self._levels[1]), [])
        return []

    def match(self, name: str) -> ImageRef:
        found = self.find_candidates(name)
        if len(found) == 1:
            return found[0]
        if found := found or self.find_candidates(f"{name}#1") + self.find_candidates(f"{name}#2"):
            raise NitalError(
                f"{name!r} fits several images ({format_name_list(ref.id for ref in found)}). Write the full id."
            )
        raise NitalError(f"{name!r} is not among the images ({format_name_list(ref.id for ref in self._refs)}).")
