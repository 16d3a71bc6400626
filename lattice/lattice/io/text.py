"""A member's text as UTF-8, whatever it was saved as."""

import codecs
import re
import unicodedata
from collections.abc import Iterator

from lattice.errors import LatticeError
from lattice.io.archives import PEEK, Member

MAX_LINE = 64 << 20  # bytes

_SAMPLE = 1 << 16  # bytes, from the first that is not ASCII, on which an encoding is judged
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's mark, with which it begins
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    "\ufeff".encode("gb18030"): "gb18030",
}
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_CONTROLS = re.compile(rb"[\x00\x01\x03-\x08\x0e-\x19]")
# Greek, Cyrillic, box drawing, kana, bopomofo and private use: how Big5 looks when read as GBK.
_UNLIKE_CHINESE = re.compile("[\u0370-\u04ff\u2500-\u257f\u3040-\u312f\ue000-\uf8ff]")
_NAME_IT = "Name its encoding with --encoding (such as gb18030, big5 or utf-16-le)."


class NotTextError(LatticeError):
    """A file holds binary data."""


class Text:
    """A member's content as UTF-8 bytes with no byte-order mark. It can be read once.

    UTF-8 passes through unchecked, so that checking can be done in parallel, or row by row:
    see `decode`. A file that begins in ASCII is judged at its first other byte, however late.
    """

    def __init__(self, member: Member, encoding: str | None = None) -> None:
        self.member = member
        self._encoding = canonical(encoding) if encoding else None
        head = member.stream.peek()
        self.mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
        if self.mark:  # the file's own word outranks an option, which may be meant for others
            self._encoding = _MARKS[self.mark]
            member.stream.read(len(self.mark))
        elif self._encoding is None:
            _refuse_binary(head[:_SAMPLE], member.name)

    @property
    def encoding(self) -> str:
        """The encoding found so far. ASCII says nothing, so it may change until `settled`."""
        return self._encoding or "utf-8"

    @property
    def settled(self) -> bool:
        """Whether `encoding` is final."""
        return self._encoding is not None

    def chunks(self, size: int = PEEK) -> Iterator[bytes]:
        """The text in runs of about `size` bytes, cut anywhere."""
        stream, live = self.member.stream, self.member.live
        decoder, line = None, 1
        while data := stream.read1(size) if live else stream.read(size):
            if self._encoding is None and not data.isascii():
                if not live:
                    data += stream.read(_SAMPLE)
                elif b"\n" not in data[_first_not_ascii(data) :]:
                    data += stream.readline(_SAMPLE)
                self._encoding = detect(data, self.member.name, line)
            if self.encoding != "utf-8":
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                data = self._recode(decoder, data, line)
            if self._encoding != "utf-8":
                line += data.count(b"\n")
            if data:
                yield data
        if decoder:
            self._recode(decoder, b"", line)

    def blocks(self, size: int = PEEK) -> Iterator[bytes]:
        """The text in runs of whole lines. Only the last may lack its line end."""
        held: list[bytes] = []  # the start of a line that has not ended yet
        for chunk in self.chunks(size):
            end = chunk.rfind(b"\n") + 1
            if sum(map(len, held)) + (chunk.find(b"\n") if end else len(chunk)) > MAX_LINE:
                raise LatticeError(
                    f"a line is longer than the limit of {MAX_LINE >> 20} MiB",
                    r"Check that this is the right file, and that its lines end in \n or \r\n.",
                    self.member.name,
                )
            if end:
                yield b"".join([*held, memoryview(chunk)[:end]])
                held = []
            held.append(chunk[end:])
        if rest := b"".join(held):
            yield rest

    def _recode(self, decoder: codecs.IncrementalDecoder, data: bytes, line: int) -> bytes:
        try:
            return decoder.decode(data, final=not data).encode()
        except UnicodeDecodeError as error:
            raise _undecodable(error, self.encoding, self.member.name, line) from None
        except UnicodeError as error:
            cause = f"not {self.encoding} ({error})"
            raise LatticeError(cause, _NAME_IT, self.member.name, line) from None


def decode(data: bytes, file: str, line: int = 1) -> str:
    """UTF-8 `data`, which begins on `line` of `file`, as a string."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise _undecodable(error, "utf-8", file, line) from None


def split_lines(data: bytes, file: str, line: int = 1) -> list[str]:
    """The lines of UTF-8 `data`, without their ends. Only LF and CRLF end a line."""
    text = decode(data, file, line).replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def canonical(encoding: str) -> str:
    """Python's name for an encoding that a user named."""
    try:
        "a".encode(encoding)  # also refuses codecs that are not for text, such as base64
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise LatticeError(f"unknown encoding {encoding!r}", _NAME_IT) from None
    # Files called GB2312 often hold GBK characters, and GB18030 includes both.
    return {"utf-8-sig": "utf-8", "gb2312": "gb18030", "gbk": "gb18030"}.get(name, name)


def detect(data: bytes, file: str, line: int = 1) -> str:
    """The encoding of text with no byte-order mark: "utf-8", "gb18030", or an error."""
    start = _first_not_ascii(data)
    sample = data[start : start + _SAMPLE]
    as_utf8, faults = _trial(sample, "utf-8")
    if not faults and not _is_accidental_utf8(as_utf8, sample):
        return "utf-8"
    as_gb, gb_faults = _trial(sample, "gb18030")
    # By chance, GBK holds far fewer whole three-byte sequences than faults; damaged UTF-8, more.
    sound = sum(character >= "\u0800" for character in as_utf8)
    if faults and sound >= faults * (1 if gb_faults else 2):
        return "utf-8"
    if faults and gb_faults * 50 <= len(as_gb) and _is_like_chinese(as_gb):
        return "gb18030"
    raise LatticeError(
        f"cannot tell the encoding: the bytes {sample[:8].hex(' ')} and those after them "
        "are not clearly UTF-8 or GBK",
        _NAME_IT,
        file,
        line + data.count(b"\n", 0, start),
    )


def _first_not_ascii(data: bytes) -> int:
    found = _NOT_ASCII.search(data)
    return found.start() if found else len(data)


def _trial(sample: bytes, encoding: str) -> tuple[str, int]:
    """The characters beyond ASCII that a sample holds in this encoding, and its faults."""
    kept, marked = (
        codecs.getincrementaldecoder(encoding)(errors).decode(sample, len(sample) < _SAMPLE)
        for errors in ("ignore", "replace")
    )
    return re.sub(r"[\x00-\x7f]+", "", kept), len(marked) - len(kept)


def _is_accidental_utf8(characters: str, sample: bytes) -> bool:
    """A few words of GBK can be valid UTF-8, as a jumble of alphabets: 学习 reads as ѧϰ."""
    if not 0 < len(characters) <= 16 or max(characters) >= "\u0800":
        return False
    scripts = {unicodedata.name(c, "?").split()[0] for c in characters if c >= "\u0180"}
    return len(scripts) > 1 and not _trial(sample, "gb2312")[1]


def _is_like_chinese(characters: str) -> bool:
    """Most bytes decode as GBK; but even traditional Chinese is a good part GB2312."""
    beyond_gbk = characters.encode("gbk", "replace").count(b"?")  # these vouch for themselves
    everyday = len(characters.encode("gb2312", "ignore")) // 2 + beyond_gbk
    odd = len(_UNLIKE_CHINESE.findall(characters))
    return everyday >= max(1, 0.2 * len(characters)) and odd <= 0.15 * len(characters)


def _refuse_binary(head: bytes, file: str) -> None:
    controls = len(_CONTROLS.findall(head))
    for encoding in ("utf-16-le", "utf-16-be"):
        text = head.decode(encoding, "replace") if b"\0" in head else ""
        if text.count("\n") * 2 > head.count(b"\n") and not {"\0", "\ufffd"} & set(text[:-1]):
            cause = "this looks like UTF-16 with no byte-order mark"
            raise LatticeError(cause, f"If it is, add --encoding {encoding}.", file)
    if controls > 4 and controls * 25 > len(head):
        hint = "Check that this is the right file. If it is text, name its --encoding."
        raise NotTextError("binary data, not text", hint, file)


def _undecodable(error: UnicodeDecodeError, encoding: str, file: str, line: int) -> LatticeError:
    before = error.object[: error.start].decode(encoding, "replace")
    return LatticeError(
        f"the bytes {error.object[error.start : error.end].hex(' ')} are not {encoding}",
        "Mend that line, or name the file's encoding with --encoding.",
        file,
        line + before.count("\n"),
    )
