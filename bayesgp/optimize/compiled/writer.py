"""Writing a function in LLVM's language by running ordinary Python on stand-ins for its numbers."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import Any, Self

#: How many neighboring numbers one instruction works on. Arrays that are read so are padded to a multiple.
LANES = 16
REAL, WHOLE, WIDE = "double", "i64", f"<{LANES} x double>"

_MOST_LINES = 40_000
_WHOLE_OPERATIONS = {"add": "add", "sub": "sub", "mul": "mul", "div": "sdiv"}


class Unsupported(Exception):
    """The function cannot be compiled, and must run in Python."""


class Value:
    """A real number, a whole one, or `LANES` reals, known only when the function runs."""

    def __init__(self, writer: "Writer", kind: str, name: str) -> None:
        self.writer, self.kind, self.name = writer, kind, name

    def _arithmetic(self, operation: str, reflected: bool, other: Any) -> "Value":
        a, b = self.writer.alike(*((other, self) if reflected else (self, other)))
        operation = _WHOLE_OPERATIONS[operation] if a.kind == WHOLE else f"f{operation} contract"
        return self.writer.emit(a.kind, f"{operation} {a}, {b.name}")

    def _compare(self, relation: str, other: Any) -> "Value":
        a, b = self.writer.alike(self, other)
        operation = f"icmp s{relation}" if a.kind == WHOLE else f"fcmp o{relation}"
        return self.writer.emit(a.kind.replace(REAL, "i1").replace(WHOLE, "i1"), f"{operation} {a}, {b.name}")

    __add__ = __radd__ = partialmethod(_arithmetic, "add", False)
    __mul__ = __rmul__ = partialmethod(_arithmetic, "mul", False)
    __sub__ = partialmethod(_arithmetic, "sub", False)
    __rsub__ = partialmethod(_arithmetic, "sub", True)
    __truediv__ = __floordiv__ = partialmethod(_arithmetic, "div", False)
    __rtruediv__ = partialmethod(_arithmetic, "div", True)
    __lt__ = partialmethod(_compare, "lt")
    __le__ = partialmethod(_compare, "le")
    __gt__ = partialmethod(_compare, "gt")
    __ge__ = partialmethod(_compare, "ge")

    def __neg__(self) -> "Value":
        return self * -1

    def __bool__(self) -> bool:
        raise Unsupported("a branch on a number that is not known yet")

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Pointer:
    """An array, indexed flat. ``array[i:]`` is the `LANES` numbers from i on, and ``array + i`` its rest."""

    def __init__(self, writer: "Writer", kind: str, name: str) -> None:
        self.writer, self.kind, self.name = writer, kind, name

    def __add__(self, offset: Any) -> "Pointer":
        line = f"getelementptr {self.kind}, {self}, {self.writer.cast(offset, WHOLE)}"
        return Pointer(self.writer, self.kind, self.writer.emit("ptr", line).name)

    def _at(self, index: Any) -> tuple[str, "Pointer"]:
        return (WIDE, self + index.start) if isinstance(index, slice) else (self.kind, self + index)

    def __getitem__(self, index: Any) -> Value:
        kind, place = self._at(index)
        return self.writer.emit(kind, f"load {kind}, {place}, align 1")

    def __setitem__(self, index: Any, value: Any) -> None:
        kind, place = self._at(index)
        self.writer.lines.append(f"store {self.writer.cast(value, kind)}, {place}, align 1")

    def __str__(self) -> str:
        return f"ptr {self.name}"


class Total:
    """A running sum, which outlives the loop that adds to it."""

    def __init__(self, writer: "Writer", kind: str = REAL) -> None:
        self._cell = writer.cell(kind)
        self._cell[0] = 0

    def __iadd__(self, term: Any) -> Self:
        self._cell[0] += term
        return self

    @property
    def value(self) -> Value:
        """The sum so far, lane by lane."""
        return self._cell[0]


class Writer:
    """One function, whose last argument is a table of the arrays and sizes that it asks for by name."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        #: The table's entries, in order, with the kind of number that each array holds; None for a size.
        self.entries: dict[str, str | None] = {}
        self._arguments: list[str] = []
        self._cells: list[str] = []
        self._declared: dict[str, str] = {}

    def text(self) -> str:
        """Return the module."""
        head = f"define i64 @main({', '.join([*self._arguments, 'ptr %table'])}) nounwind {{"
        return "\n".join([*self._declared.values(), head, *self._cells, *self.lines, "ret i64 0", "}"])

    def emit(self, kind: str, instruction: str) -> Value:
        """Add an instruction, and return its result."""
        if len(self.lines) > _MOST_LINES:
            raise Unsupported("a function too long to compile quickly")
        self.lines.append(f"%v{len(self.lines)} = {instruction}")
        return Value(self, kind, f"%v{len(self.lines) - 1}")

    def argument(self, array: bool) -> Any:
        """Take an array of reals or a size as an argument, ahead of the table."""
        name = f"%a{len(self._arguments)}"
        argument = Pointer(self, REAL, name) if array else Value(self, WHOLE, name)
        self._arguments.append(str(argument))
        return argument

    def _entry(self, name: str, holds: str | None) -> Value:
        self.entries[name] = holds
        return Pointer(self, WHOLE, "%table")[list(self.entries).index(name)]

    def arrays(self, names: str, kind: str = REAL) -> list[Pointer]:
        """Take arrays from the table."""
        return [self.pointer(self._entry(name, kind), kind) for name in names.split()]

    def sizes(self, names: str) -> list[Value]:
        """Take whole numbers from the table."""
        return [self._entry(name, None) for name in names.split()]

    def pointer(self, address: Any, kind: str = REAL) -> Pointer:
        """Read a whole number as an address."""
        return Pointer(self, kind, self.emit("ptr", f"inttoptr {self.cast(address, WHOLE)} to ptr").name)

    def cell(self, kind: str) -> Pointer:
        """Make room for one number."""
        name = f"%c{len(self._cells)}"
        self._cells.append(f"{name} = alloca {kind}")
        return Pointer(self, kind, name)

    def cast(self, x: Any, kind: str) -> Value:
        """Convert a number of Python's or a `Value`."""
        if not isinstance(x, Value):
            if kind.startswith("i"):
                return Value(self, kind, str(int(x)))
            exact = "0x" + struct.pack(">d", x).hex().upper()
            return Value(self, kind, exact if kind == REAL else f"splat (double {exact})")
        if x.kind == kind:
            return x
        if kind == WIDE:
            first = self.emit(WIDE, f"insertelement {WIDE} poison, {self.cast(x, REAL)}, i32 0")
            return self.emit(WIDE, f"shufflevector {first}, {WIDE} poison, <{LANES} x i32> zeroinitializer")
        how = "sitofp" if kind == REAL else "sext" if kind == WHOLE else "trunc"
        return self.emit(kind, f"{how} {x} to {kind}")

    def alike(self, *numbers: Any) -> list[Value]:
        """Convert numbers to the widest kind among them."""
        kinds = {x.kind if isinstance(x, Value) else WHOLE if isinstance(x, int) else REAL for x in numbers}
        kind = next(kind for kind in (WIDE, REAL, WHOLE) if kind in kinds)
        return [self.cast(x, kind) for x in numbers]

    def where(self, condition: Value, yes: Any, no: Any) -> Value:
        """Choose between two numbers."""
        yes, no = self.alike(yes, no)
        return self.emit(yes.kind, f"select {condition}, {yes}, {no}")

    def minimum(self, x: Any, limit: Any) -> Value:
        """Return the lesser number; NaN if `x` is."""
        return self.where(self.alike(x, limit)[0] > limit, limit, x)

    def math(self, name: str, *arguments: Any) -> Value:
        """Call a function of the C library, or one of LLVM's own: a name that begins with "llvm."."""
        values = self.alike(*arguments, 0.0)[:-1]
        kind = values[0].kind
        if name.startswith("llvm."):
            name += ".f64" if kind == REAL else f".v{LANES}f64"
        self._declared[name] = f"declare {kind} @{name}({', '.join([kind] * len(values))})"
        return self.emit(kind, f"call {kind} @{name}({', '.join(map(str, values))})")

    def decay(self, x: Value) -> Value:
        """Return exp(−x) in every lane, for 0 ≤ x ≤ 700; the C library would take them one at a time."""
        # Adding this rounds to a whole number, and leaves it in the low bits as an exponent.
        shifter, bits = 1.5 * 2**52 + 1023, f"<{LANES} x i64>"
        shifted = shifter - x * (1 / math.log(2))
        halvings = shifter - shifted
        rest = halvings * 0.693145751953125 - x + halvings * 1.4286068203094173e-06
        series: Any = 0.0
        for order in range(13, -1, -1):
            series = rest * series + 1 / math.factorial(order)
        power = self.emit(bits, f"shl {self.emit(bits, f'bitcast {shifted} to {bits}')}, splat (i64 52)")
        return series * self.emit(WIDE, f"bitcast {power} to {WIDE}")

    def sum(self, terms: Iterator[Value], kind: str = REAL) -> Value:
        """Add up a generator expression over `range`."""
        total = Total(self, kind)
        for term in terms:
            total += term
        return total.value

    def across(self, x: Value) -> Value:
        """Add up the lanes."""
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        self._declared[name] = f"declare double @{name}(double, {WIDE})"
        return self.emit(REAL, f"call reassoc double @{name}(double 0.0, {x})")

    def call(self, address: Any, *arguments: Any) -> None:
        """Call the function at an address, passing everything by reference as Fortran does."""
        passed = []
        for x in arguments:
            if not isinstance(x, Pointer):
                kind = "i8" if isinstance(x, str) else REAL if isinstance(x, float) else "i32"
                cell = self.cell(kind)
                cell[0] = ord(x) if isinstance(x, str) else x
                x = cell
            passed.append(str(x))
        self.lines.append(f"call void {self.pointer(address).name}({', '.join(passed)})")

    def range(self, start: Any, stop: Any, step: int = 1) -> Iterator[Value]:
        """Write a loop. The body of the ``for`` statement runs once, to write the loop's body."""
        counter, label = self.cell(WHOLE), f"loop{len(self.lines)}"
        counter[0] = start
        self.lines += [f"br label %{label}", f"{label}:"]
        index = counter[0]
        with self.when(index < stop if step > 0 else index > stop, then=label):
            yield index
            counter[0] = index + step

    @contextmanager
    def when(self, condition: Value, then: str | None = None) -> Iterator[None]:
        """Write a block that runs only if the condition holds."""
        yes, after = f"yes{len(self.lines)}", f"after{len(self.lines)}"
        self.lines += [f"br {condition}, label %{yes}, label %{after}", f"{yes}:"]
        yield
        self.lines += [f"br label %{then or after}", f"{after}:"]

    def leave(self, status: int = 0) -> None:
        """Return from the function."""
        self.lines += [f"ret i64 {status}", f"unreached{len(self.lines)}:"]
