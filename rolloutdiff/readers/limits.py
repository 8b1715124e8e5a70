"""Bounds on what a file may hold, so that a broken one is refused in bounded time and memory."""

MIB = 1 << 20

#: One line of JSONL or one row of CSV.
ROW_BYTES = 64 * MIB
#: What has to be parsed in one piece: a JSON file, a member of a zip, a Parquet batch.
DOCUMENT_BYTES = 1024 * MIB
#: Compressed data may always grow to this size ...
FREE_EXPANSION_BYTES = 256 * MIB
#: ... and beyond it, to this multiple of its own size.
EXPANSION_RATIO = 300
#: Levels of lists and objects in a value that is read.
NESTING = 200
#: Blank or broken lines in a row, after which the rest of a file is given up.
BARREN_LINES = 100_000
#: Opcodes in one pickle, not counting those of token-level lists.
PICKLE_OPERATIONS = 10_000_000

#: In the table of rollouts, a cell of the dump's other columns is cut to this many characters.
META_CHARACTERS = 1000
#: Objects become dotted columns down to this depth, unless they have more keys than `META_KEYS`.
META_DEPTH = 4
META_KEYS = 100
#: Keys of one row; and columns of a batch, past which nested ones are left out.
META_COLUMNS = 2000


class UnreadableError(ValueError):
    """A row or a file is skipped. The message says why."""


def expansion_limit(compressed_bytes: int) -> int:
    return max(FREE_EXPANSION_BYTES, EXPANSION_RATIO * compressed_bytes)


def too_large(what: str, limit: int) -> UnreadableError:
    return UnreadableError(f"{what} is larger than the limit of {limit / MIB:,.0f} MiB")


def check_barren(lines: int) -> None:
    if lines > BARREN_LINES:
        raise UnreadableError(f"more than {BARREN_LINES:,} lines in a row are blank or broken")


def too_deep() -> UnreadableError:
    return UnreadableError(f"nested deeper than the limit of {NESTING} levels")
