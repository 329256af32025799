"""The finished fields in a directory, so that a run can resume or be extended."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from nital.io.atomic import defer_sync, write_text
from nital.io.hashing import hash_file
from nital.parallel import map_in_threads
from nital.results.record import Entry, get_private_path, read_entry
from nital.results.schema import ImageResult


@dataclass(frozen=True)
class Checkpoint:
    directory: Path

    def read_entry(self, image: str) -> Entry | None:
        return read_entry(self.directory, image)

    def has_files(self, entry: Entry, verify_content: bool) -> bool:
        paths = {self.directory / name: sha256 for name, sha256 in entry.hashes.items()}
        return all(path.is_file() and (not verify_content or hash_file(path) == paths[path]) for path in paths)

    def write(
        self, key: str, result: ImageResult, writers: Mapping[str, Callable[[Path], None]], last: str | None = None
    ) -> None:
        """Write an image's files, several at once, and then its entry. The file `last` waits for the others.

        They are not synced to disk yet: after a power failure, the entry's hashes reveal a damaged file.
        """

        def write_file(name: str) -> tuple[str, str]:
            writers[name](self.directory / name)
            return name, hash_file(self.directory / name)

        with defer_sync():
            hashes = dict(map_in_threads(write_file, [name for name in writers if name != last]))
            hashes.update([write_file(last)] if last else [])
            entry = Entry(key=key, hashes=hashes, result=result)
            write_text(self.directory / get_private_path(result.image, ".json"), entry.model_dump_json())
