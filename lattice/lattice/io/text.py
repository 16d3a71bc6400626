"""A file's text, whatever encoding it was saved in."""

import codecs
import re
from collections.abc import Iterator

from lattice.errors import Hint, LatticeError
from lattice.io.archives import PEEK, Member

MAX_LINE = 64 << 20  # bytes
FENCE = re.compile(r"```\w*\s*")  # a line around what was copied from a chat or a page
SURROGATE = re.compile("[\ud800-\udfff]")  # half a UTF-16 pair, or a byte that did not decode

_GUESSED = ["utf_8", "utf_16", "utf_32", "gb18030"]
_SAMPLE = 1 << 16  # bytes
# From the first byte that is not ASCII to the end of a character: no byte below "0" is inside one.
_TELLING = re.compile(rb"(?s)\A(?:\0\0)?[\xfe\xff]{2}.*|[\x80-\xff](?:.*[\0-/]|.*)")
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_CONTROLS = re.compile(rb"[\x00\x01\x03-\x08\x0e-\x19]")
_NAME_IT = "name its encoding with {encoding}, such as gb18030, big5 or utf-16-le."
_FAILED_DOWNLOADS = {
    "a Git LFS pointer, and not the file itself": rb"version https://git-lfs",
    "a web page or XML": rb"(?i)\s*<(?:!doctype|html|\?xml|head>|body>)",
    "a PDF": rb"%PDF-",
}


class NotTextError(LatticeError):
    """A file holds binary data."""


def guess_encoding(data: bytes, named: str | None = None) -> str:
    """The encoding that a byte-order mark states, else the `named` one, else the likeliest."""
    from charset_normalizer import from_bytes

    first = _NOT_ASCII.search(data)
    start = first.start() if first and first.start() > 2 else 0
    sample = found[0] if (found := _TELLING.search(data[start : start + _SAMPLE])) else b""
    # Sound UTF-8 that mixes scripts can score worse than its reading as GBK, so it has no rival.
    kept, used = codecs.utf_8_decode(sample, "ignore")
    rivals = ["utf_8"] if len(kept.encode()) == used else _GUESSED
    # At the default of 0.2, columns and word lists in GBK are often too messy to pass for text.
    best = from_bytes(sample, threshold=0.3, cp_isolation=rivals).best()
    return canonical(best.encoding if best and (best.bom or not named) else named or "utf-8")


def canonical(encoding: str) -> str:
    """Python's name for an encoding."""
    try:
        "a".encode(encoding)  # also refuses codecs that are not for text, such as base64
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        hint = Hint(f"Check the file, and {_NAME_IT}", encoding=...)
        raise LatticeError(f"unknown encoding {encoding!r}", hint) from None
    # Files called GB2312 often hold GBK characters, and GB18030 includes both.
    return {"utf-8-sig": "utf-8", "gb2312": "gb18030", "gbk": "gb18030"}.get(name, name)


class Text:
    """A member's content as UTF-8 bytes with no byte-order mark. It can be read once.

    UTF-8 passes through unchecked, so that workers can check it in parallel: see `decode`.
    A file that begins in ASCII is judged at its first other byte, however late that comes.
    Where the lines end in a bare CR, each becomes a LF.
    """

    def __init__(self, member: Member, encoding: str | None = None) -> None:
        self.member = member
        self._bare_returns = False if member.live else None
        head = member.stream.peek()[:_SAMPLE]
        self.settled = bool(encoding) or not head[:4].isascii()
        self.encoding = guess_encoding(head, encoding) if self.settled else "utf-8"
        self.mark = member.stream.read(3) if head.startswith(codecs.BOM_UTF8) else b""
        if not encoding and self.encoding in ("utf-8", "gb18030"):
            _refuse_binary(head, member.name)

    @property
    def verbatim(self) -> bool:
        """Whether the text so far is the member's own bytes, after `mark`."""
        return self.encoding == "utf-8" and not self._bare_returns

    def chunks(self, size: int = PEEK) -> Iterator[bytes]:
        """The text in runs of about `size` bytes, cut anywhere."""
        stream, live = self.member.stream, self.member.live
        decoder, line = None, 1
        while data := stream.read1(size) if live else stream.read(size):
            if not self.settled and not data.isascii():
                if not live:
                    data += stream.read(_SAMPLE)
                elif not data.rpartition(b"\n")[2].isascii():
                    data += stream.readline(_SAMPLE)
                self.encoding, self.settled = guess_encoding(data), True
            if self.encoding != "utf-8":
                mark = b"" if decoder else codecs.BOM_UTF8
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                data = self._recode(decoder, data, line).removeprefix(mark)
            if self._bare_returns is None:  # a last LF may be an editor's, and does not count
                self._bare_returns = b"\r" in (body := data.rstrip()) and b"\n" not in body
            if self._bare_returns:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if decoder or not self.settled:
                line += data.count(b"\n")
            if data:
                yield data
        if decoder:
            self._recode(decoder, b"", line)

    def blocks(self, size: int = PEEK) -> Iterator[bytes]:
        """The text in runs of whole lines. Only the last may lack its line end."""
        pending: list[bytes] = []  # the start of a line that has not ended yet
        for chunk in self.chunks(size):
            end = chunk.rfind(b"\n") + 1
            if sum(map(len, pending)) + (chunk.find(b"\n") if end else len(chunk)) > MAX_LINE:
                cause = f"a line is longer than the limit of {MAX_LINE >> 20} MiB"
                raise LatticeError(cause, "Check that this is the right file.", self.member.name)
            if end:
                yield b"".join([*pending, memoryview(chunk)[:end]])
                pending = []
            pending.append(chunk[end:])
        if rest := b"".join(pending):
            yield rest

    def _recode(self, decoder: codecs.IncrementalDecoder, data: bytes, line: int) -> bytes:
        try:
            return decoder.decode(data, final=not data).encode()
        except UnicodeError as error:
            raise _undecodable(error, self.encoding, self.member.name, line) from None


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


def failed_download(start: bytes) -> str | None:
    """What a download that went wrong left in a file that begins so, in words; or None."""
    return next((what for what, mark in _FAILED_DOWNLOADS.items() if re.match(mark, start)), None)


def _refuse_binary(head: bytes, file: str) -> None:
    controls = len(_CONTROLS.findall(head))
    if controls > 4 and controls * 25 > len(head):
        hint = Hint(f"Check that this is the right file. If it is text, {_NAME_IT}", encoding=...)
        raise NotTextError("binary data, not text", hint, file)


def _undecodable(error: UnicodeError, encoding: str, file: str, line: int) -> LatticeError:
    cause = f"not {encoding} ({error})"
    if isinstance(error, UnicodeDecodeError):
        cause = f"the bytes {error.object[error.start : error.end].hex(' ')} are not {encoding}"
        line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
    hint = Hint(f"Fix that line or, if the whole file is affected, {_NAME_IT}", encoding=...)
    return LatticeError(cause, hint, file, line)
