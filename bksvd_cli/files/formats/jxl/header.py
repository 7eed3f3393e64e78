"""A JPEG XL codestream's header, which imagecodecs neither reports nor lets its caller set.

Bits are held as a text of 0 and 1, in the order of the stream.
"""

from typing import NamedTuple

LONGEST = 2**16  # Bytes.
RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
ALPHA, RGB, GREY, CUSTOM, D65, RELATIVE = 0, 0, 1, 2, 1, 1
# The four ways in which a number may be stored, each as its least value and its count of bits.
Ways = tuple[tuple[int, int], ...]
ENUM: Ways = ((0, 0), (1, 0), (2, 4), (18, 6))
SIDE: Ways = ((1, 9), (1, 13), (1, 18), (1, 30))
COORDINATE: Ways = ((0, 19), (2**19, 19), (2**20, 20), (2**21, 21))
PRIMARIES = {1: 1, 9: 9, 11: 12}  # As H.273 numbers them, with a white of D65.
TRANSFERS = {1: 1, 6: 1, 14: 1, 15: 1, 8: 8, 13: 13, 16: 16, 17: 17, 18: 18}  # From H.273.
UNNAMED = (2, 2)  # A colour space that H.273 has no numbers for.
PEAKS = {16: 0x70E2, 18: 0x63D0}  # 10,000 nits for PQ and 1,000 for HLG, as half floats.


def bits(value: int, count: int) -> str:
    return f"{value:0{count}b}"[::-1]


def _enum(value: int) -> str:
    return (
        bits(value, 2)
        if value < 2
        else "01" + bits(value - 2, 4)
        if value < 18
        else "11" + bits(value - 18, 6)
    )


class Colour(NamedTuple):
    """The fields that say how to show the samples. `profile` follows them, if they announce one."""

    encoding: str = "1"
    tones: str = "1"
    profile: bytes | None = None

    @classmethod
    def of(cls, grey: bool, code: tuple[int, int], profile: bytes | None) -> "Colour":
        space = _enum(GREY if grey else RGB)
        if profile:
            return cls("01" + space, "1", profile)
        primaries = {theirs: ours for ours, theirs in PRIMARIES.items()}[code[0]]
        encoding = "00" + space + _enum(D65) + ("" if grey else _enum(primaries))
        tones = "0" + bits(PEAKS[code[1]], 16) + "0" * 33 if code[1] in PEAKS else "1"
        return cls(encoding + "0" + _enum(TRANSFERS[code[1]]) + _enum(RELATIVE), tones)


class CodestreamHeader:
    """Reads as far as the colour's fields. Of an animation it reads only that it is one."""

    def __init__(self, codestream: bytes) -> None:
        head = codestream[:LONGEST]
        self._bits, self._at = bits(int.from_bytes(head, "little"), 8 * len(head)), 16
        self.height, self.width = self._size()
        self.animated = self.floats = self.grey = self.premultiplied = self.has_profile = False
        self.depth, self.orientation, self.lossy, self.extras = 8, 1, True, list[int]()
        self.colour, self.code = Colour(), (1, 13)
        self._start = self._at
        if not self._take(1):
            self._read_fields()

    def _take(self, count: int) -> int:
        self._at += count
        if self._at > len(self._bits):
            raise EOFError
        return int(self._bits[self._at - count : self._at][::-1] or "0", 2)

    def _number(self, ways: Ways = ENUM) -> int:
        least, count = ways[self._take(2)]
        return least + self._take(count)

    def _size(self, eighths: Ways | None = None, plain: Ways = SIDE) -> tuple[int, int]:
        in_eighths = self._take(1)

        def side() -> int:
            if not in_eighths:
                return self._number(plain)
            return 8 * (self._number(eighths) if eighths else 1 + self._take(5))

        height, ratio = side(), self._take(3)
        return height, height * RATIOS[ratio - 1][0] // RATIOS[ratio - 1][1] if ratio else side()

    def _depth(self) -> tuple[bool, int]:
        if not self._take(1):
            return False, self._number(((8, 0), (10, 0), (12, 0), (1, 6)))
        depth, _ = self._number(((32, 0), (16, 0), (24, 0), (1, 6))), self._take(4)
        return True, depth

    def _read_fields(self) -> None:
        if more := self._take(1):
            self.orientation = 1 + self._take(3)
            if self._take(1):  # The size to show it at.
                self._size()
            if self._take(1):  # That of a preview.
                self._size(
                    ((16, 0), (32, 0), (1, 5), (33, 9)), ((1, 6), (65, 8), (321, 10), (1345, 12))
                )
            if self._take(1):
                self.animated = True
                return
        start = self._at
        (self.floats, self.depth), _ = self._depth(), self._take(1)
        for _ in range(self._number(((0, 0), (1, 0), (2, 4), (1, 12)))):
            self.extras.append(ALPHA if self._take(1) else self._extra_channel())
            if self.extras[-1] != ALPHA:  # It has further fields, and is refused.
                return
        self.lossy = bool(self._take(1))
        middle = self._at
        self._read_colour()
        end = self._at
        if more and not self._take(1):
            self._take(49)
        self._samples = self._bits[start:middle]
        self.colour = Colour(self._bits[middle:end], self._bits[end : self._at] or "1")

    def _extra_channel(self) -> int:
        kind, _ = self._number(), self._depth()
        self._number(((0, 0), (3, 0), (4, 0), (1, 3)))
        self._take(8 * self._number(((0, 0), (0, 4), (16, 5), (48, 10))))  # Its name.
        self.premultiplied = kind == ALPHA and bool(self._take(1))
        return kind

    def _point(self, count: int) -> int:
        if (kind := self._number()) == CUSTOM:
            for _ in range(2 * count):
                self._number(COORDINATE)
        return kind

    def _read_colour(self) -> None:
        if self._take(1):
            return
        self.has_profile, self.grey, self.code = (
            bool(self._take(1)),
            self._number() == GREY,
            UNNAMED,
        )
        if not self.has_profile:
            white, primaries = self._point(1), 1 if self.grey else self._point(3)
            transfer = -self._take(24) if self._take(1) else self._number()  # A gamma, or a name.
            self._number()
            if white == D65 and primaries in PRIMARIES and transfer in TRANSFERS:
                self.code = PRIMARIES[primaries], transfer

    def relabelled(self, codestream: bytes, colour: Colour) -> bytes:
        """A lossless codestream of imagecodecs with another colour, and the same samples."""
        plain_end = "00" + "1"  # No extensions, and the usual transform.
        head = self._bits[: self._start] + "01" + "0" * 6 + self._samples
        head += colour.encoding + colour.tones + plain_end
        head += _coded_profile(colour.profile) if colour.profile else ""
        frames = codestream[-(-(self._at + len(plain_end)) // 8) :]
        return int(head[::-1], 2).to_bytes(-(-len(head) // 8), "little") + frames


def _varying(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varying(number >> 7)


def _coded_profile(profile: bytes) -> str:
    """As simply as the standard allows: only the header is predicted, and a byte has 8 bits."""
    guess = bytearray(128)
    guess[:4], guess[8], guess[12:24], guess[36:40] = (
        len(profile).to_bytes(4),
        4,
        b"mntrRGB XYZ ",
        b"acsp",
    )
    guess[70:74], guess[78:80], guess[80:84] = b"\xf6\xd6\0\1", b"\xd3\x2d", profile[4:8]
    for start, rest in ((b"A", b"PPL"), (b"M", b"SFT"), (b"SG", b"I "), (b"SU", b"NW")):
        if profile.startswith(start, 40):
            guess[44 - len(rest) : 44] = rest
    head = bytes((byte - its) % 256 for byte, its in zip(profile, guess, strict=False))
    commands = b"\0\1" + _varying(len(profile) - 128) if len(profile) > 128 else b""
    data = _varying(len(profile)) + _varying(len(commands)) + commands + head + profile[128:]
    size = "11" + bits(len(data) & 4095, 12)
    size += "".join("1" + bits(len(data) >> shift & 255, 8) for shift in (12, 20)) + "0"
    # No LZ77, one context, a prefix code of 256 symbols, and in it only the length 8.
    code = "0" + "100" + "1" + "1111" + "1" + bits(7, 4) + "1" * 7 + "00" * 11 + "1110" + "00" * 7
    return size + code + "".join(f"{byte:08b}" for byte in data)
