"""The wording of certificates: each language's catalogue, with the lab's changes over it.

A catalogue has `methods`, by kind of analysis, and `texts`, by their English wording. In a text, {0}, {1}, ... stand
for parts that vary, so that sentences stored in results can be translated too.
"""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from nital.errors import NitalError
from nital.results.limits import split_sentences

LANGUAGES = "en", "de"

type Catalogue = dict[str, dict[str, str]]

_PLACEHOLDER = re.compile(r"\{(\d)\}")
_MAX_PHRASE_SPACES = 1
_NUMBER = re.compile(r"[-−]?\d+\.\d+(e[-+]?\d+)?")


class Wording:
    """Called with one of nital's English texts, and the values of its placeholders, it gives the text to print."""

    def __init__(self, language: str, catalogue: Catalogue) -> None:
        self.language, self.methods, self.texts = language, catalogue["methods"], catalogue["texts"]
        templates = sorted((text for text in self.texts if _PLACEHOLDER.search(text)), key=len, reverse=True)
        self._patterns = [
            (re.compile(re.sub(r"\\\{(\d)\\\}", r"(?P<part\1>.+?)", re.escape(text)), re.DOTALL), text)
            for text in templates
        ]

    def __call__(self, text: str, *values: object) -> str:
        """The `values` are users' text, and stay as they are."""
        return _PLACEHOLDER.sub(lambda found: str(values[int(found[1])]), self.texts.get(text, text))

    def translate(self, text: str) -> str:
        """A text that is already filled in. What the catalogue lacks stays in English."""
        if text in self.texts:
            return self.texts[text]
        if _NUMBER.fullmatch(text):
            return text.replace(".", ",") if self.language == "de" else text
        if len(sentences := split_sentences(text)) > 1:
            return " ".join(map(self.translate, sentences))
        if f"{text}." in self.texts:  # a sentence at the end of another
            return self.texts[f"{text}."].removesuffix(".")
        # Lists are split outside brackets, and only where the text is no sentence.
        for separator in () if text.endswith(".") else (" | ", "; ", ", "):
            if len(parts := re.split(rf"{re.escape(separator)}(?![^(]*\))", text)) > 1:
                return separator.join(map(self.translate, parts))
        for pattern, template in self._patterns:
            if text.endswith(".") == template.endswith(".") and (found := pattern.fullmatch(text)):
                values = [part for _, part in sorted(found.groupdict().items())]
                if not (_is_connective(template) and any(part.count(" ") > _MAX_PHRASE_SPACES for part in values)):
                    return self(template, *map(self.translate, values))
        return text


def _is_connective(template: str) -> bool:
    """Such as "{0} to {1}", which is for cells and would garble a sentence that the catalogue lacks."""
    return template in ("{0} to {1}", "{0} or {1}", "{0} and {1}", "{0} field", "{0} fields")


@cache
def _read_catalogue(language: str) -> Catalogue:
    return tomllib.loads(files(__package__).joinpath(f"wording/{language}.toml").read_text(encoding="utf-8"))


def load_wording(language: str, changes: Mapping[str, Catalogue]) -> Wording:
    """`changes` are the lab's, by language."""
    if (language := language.casefold()) not in LANGUAGES:
        raise NitalError(f"language: expected {' or '.join(LANGUAGES)}, found {language!r}.")
    base, own = _read_catalogue(language), changes.get(language, {})
    return Wording(language, {table: base.get(table, {}) | own.get(table, {}) for table in ("methods", "texts")})


def export_wording(changes: Mapping[str, Catalogue]) -> str:
    """The whole wording in every language, as the TOML that `parse_wording` reads."""
    import tomli_w

    english = {text: text for text in _read_catalogue("de")["texts"]}
    wordings = [load_wording(language, changes) for language in LANGUAGES]
    return tomli_w.dumps({one.language: {"methods": one.methods, "texts": english | one.texts} for one in wordings})


def parse_wording(text: str) -> dict[str, Catalogue]:
    """What an edited export changes, by language."""
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise NitalError(f"wording: not valid TOML: {error}.") from None
    changes: dict[str, Catalogue] = {}
    for language, tables in values.items():
        shipped = load_wording(language, {})
        if not isinstance(tables, dict) or not all(
            name in ("methods", "texts") and isinstance(table, dict) for name, table in tables.items()
        ):
            raise NitalError(f"wording: expected the tables [{language}.methods] and [{language}.texts].")
        for name, table in tables.items():
            for key, value in table.items():
                if not isinstance(value, str) or set(_PLACEHOLDER.findall(value)) - set(_PLACEHOLDER.findall(key)):
                    raise NitalError(
                        f"wording: expected a text with only the placeholders of {key!r}, found {value!r}."
                    )
                if value != getattr(shipped, name).get(key, key):
                    changes.setdefault(shipped.language, {}).setdefault(name, {})[key] = value
    return changes
