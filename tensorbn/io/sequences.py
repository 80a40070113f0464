"""Read sequences from FASTA, or from text with one on each line."""

from collections.abc import Iterator
from pathlib import Path

from tensorbn.errors import FormatError
from tensorbn.io.text import MISSING_MARKS, open_text


def is_fasta(path: Path) -> bool:
    if not path.is_file():  # a pipe would lose what is read here
        raise FormatError(f"{path} is not a file. Save the sequences to one, and give its path.")
    with open_text(path) as stream:
        return next((line.lstrip()[0] for line in stream if line.strip()[:1] not in ("", ";")), "") == ">"


def read_fasta(path: Path) -> Iterator[tuple[str, str]]:
    """Each record's identifier, which is its header's first word, and its letters."""
    name = None
    parts: list[str] = []
    with open_text(path) as stream:
        for line in map(str.strip, stream):
            if line.startswith(">"):
                if name is not None:
                    yield name, "".join(parts)
                name, parts = "".join(line[1:].split()[:1]), []
            elif not line.startswith(";"):
                parts += line.split()
    if name is None:
        raise FormatError(f"{path} has no record. FASTA starts with a line such as '>name'.")
    yield name, "".join(parts)


def read_lines(path: Path, letters: str) -> Iterator[tuple[str, str | list[str]]]:
    """Each line's number and its words, or if the symbols are `letters` its characters."""
    alphabet = set(letters.casefold())

    def characters(word: str) -> list[str]:
        folded = word.casefold()
        return [word] if folded in MISSING_MARKS and not alphabet.issuperset(folded) else list(word)

    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if not line.strip():
                continue
            if any(map(str.isspace, letters)):
                yield str(number), line.rstrip("\n")
            else:
                yield (
                    str(number),
                    [c for word in line.split() for c in characters(word)] if letters else line.split(),
                )
