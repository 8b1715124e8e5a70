"""The plain data in a pickle, without unpickling it.

A stack machine follows the opcodes that build numbers, strings, lists and dictionaries. Those that
would import or call something only record that they were asked to, so nothing in a file can run.
"""

from __future__ import annotations

import io
import pickletools
import re
import struct
from dataclasses import dataclass, field
from typing import Any

from rolloutdiff.readers import limits
from rolloutdiff.readers.limits import UnreadableError

_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES|BYTEARRAY)[1248]?")
_LITERAL_NAMES = {o.name for o in pickletools.opcodes if _LITERALS.fullmatch(o.name)}
#: Many numbers appended to a list at once: token ids, masks or log-probabilities.
_TOKEN_RUN = re.compile(rb"(?:K.|M..|J....|G.{8}){64,1000}+e", re.DOTALL)
_NUMPY_CODES = {"f2": "e", "f4": "f", "f8": "d", "i1": "b", "i2": "h", "i4": "i", "i8": "q"}
_NUMPY_CODES |= {"u1": "B", "u2": "H", "u4": "I", "u8": "Q", "b1": "?"}


@dataclass(eq=False)
class _Call:
    """Something that the pickle wanted imported, or called with `arguments`."""

    name: str
    arguments: Any = None
    contents: dict[str, Any] = field(default_factory=dict)


def read_pickle(data: bytes) -> Any:
    """Objects become their attributes or None, and long lists of numbers lose their items."""
    try:
        return _Copier(len(data)).copy(_Machine().run(data))
    except UnreadableError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, MemoryError):
        raise UnreadableError("its pickle is damaged or cut short") from None


class _Machine:
    def __init__(self) -> None:
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def run(self, data: bytes) -> Any:
        stream = io.BytesIO(data)
        for _ in range(limits.PICKLE_OPERATIONS):
            opcode = _OPCODES[stream.read(1)]
            argument = opcode.arg.reader(stream) if opcode.arg else None
            if opcode.name in _LITERAL_NAMES:
                self._stack.append(argument)
            elif opcode.name == "STOP":
                return self._stack.pop()
            elif opcode.name == "MARK" and (run := _TOKEN_RUN.match(data, stream.tell())):
                stream.seek(run.end())
            elif not self._build(opcode.name, argument):
                self._refrain(opcode.name, argument)
        raise UnreadableError(f"its pickle has more than {limits.PICKLE_OPERATIONS:,} operations")

    def _since_mark(self) -> list[Any]:
        return self._pop(len(self._stack) - self._marks.pop())

    def _pop(self, count: int) -> list[Any]:
        if not 0 <= count <= len(self._stack):
            raise IndexError(count)
        items = self._stack[len(self._stack) - count :]
        del self._stack[len(self._stack) - count :]
        return items

    def _build(self, name: str, argument: Any) -> bool:
        """Follow an opcode that handles data. Tuples and sets become lists."""
        stack = self._stack
        if name.endswith("PUT") or name == "MEMOIZE":
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(self._memo[argument])
        elif name == "MARK":
            self._marks.append(len(stack))
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name.startswith("EMPTY_"):
            stack.append({} if name == "EMPTY_DICT" else [])
        elif name in ("LIST", "TUPLE", "FROZENSET"):
            stack.append(self._since_mark())
        elif name.startswith("TUPLE"):
            stack.append(self._pop(int(name[-1])))
        elif name in ("APPEND", "APPENDS", "ADDITEMS"):
            items = self._pop(1) if name == "APPEND" else self._since_mark()
            if isinstance(stack[-1], list):
                stack[-1].extend(items)
        elif name in ("SETITEM", "SETITEMS", "DICT"):
            items = self._pop(2) if name == "SETITEM" else self._since_mark()
            if name == "DICT":
                stack.append({})
            target = stack[-1].contents if isinstance(stack[-1], _Call) else stack[-1]
            pairs = zip(items[::2], items[1::2], strict=True)
            target.update((str(k), value) for k, value in pairs if isinstance(k, str | int))
        elif name == "DUP":
            stack.append(stack[-1])
        elif name == "POP_MARK" or (name == "POP" and self._marks[-1:] == [len(stack)]):
            self._since_mark()
        elif name == "POP":
            stack.pop()
        else:
            return name in ("PROTO", "FRAME", "READONLY_BUFFER")
        return True

    def _refrain(self, name: str, argument: Any) -> None:
        """Stand in for an opcode that would import, call or look something up."""
        stack = self._stack
        if name == "GLOBAL":
            stack.append(_Call(argument.rpartition(" ")[2]))
        elif name == "STACK_GLOBAL":
            attribute = self._pop(2)[1]
            stack.append(_Call(attribute if isinstance(attribute, str) else ""))
        elif name in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
            function, arguments, *_ = self._pop(3 if name == "NEWOBJ_EX" else 2)
            stack.append(_Call(function.name if isinstance(function, _Call) else "", arguments))
        elif name == "BUILD":
            state = stack.pop()
            if isinstance(stack[-1], _Call) and isinstance(state, dict):
                stack[-1].contents = state
        else:
            if name in ("INST", "OBJ"):
                self._since_mark()
            elif name == "BINPERSID":
                stack.pop()
            stack.append(_Call(""))


class _Copier:
    """Copies a value into a tree. A pickle can share one part many times over, or hold itself."""

    def __init__(self, stored_bytes: int) -> None:
        self._values = min(limits.PICKLE_OPERATIONS, 100_000 + 4 * stored_bytes)
        self._characters = limits.expansion_limit(stored_bytes)

    def copy(self, value: Any, depth: int = 0) -> Any:
        self._values -= 1
        self._characters -= len(value) if isinstance(value, str | bytes) else 0
        if self._values < 0 or self._characters < 0:
            raise UnreadableError("its pickle repeats its own parts beyond all reason")
        if depth > limits.NESTING:
            raise limits.too_deep()
        if isinstance(value, _Call):
            value = value.contents or _simple_value(value)
        if isinstance(value, dict):
            return {key: self.copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self.copy(item, depth + 1) for item in value]
        return None if isinstance(value, int) and value.bit_length() > 128 else value


def _simple_value(call: _Call) -> Any:
    """The number in a numpy scalar, or the string in an enumeration's member."""
    match call.name, call.arguments:
        case "scalar", [_Call(arguments=[str(code), *_]), stored] if code in _NUMPY_CODES:
            if isinstance(stored, _Call) and stored.name == "encode":
                stored = stored.arguments[0].encode("latin-1")
            layout = struct.Struct("<" + _NUMPY_CODES[code])
            return layout.unpack(stored)[0] if len(stored) == layout.size else None
        case _, [str(word)] if len(word) <= 40:
            return word
    return None
