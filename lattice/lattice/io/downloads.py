"""What a download that went wrong leaves under the wanted file's name."""

import re

_STARTS = {
    "a Git LFS pointer, and not the file itself": rb"version https://git-lfs",
    "a web page or XML": rb"(?i)\s*<(?:!doctype|html|\?xml|head>|body>)",
    "a PDF": rb"%PDF-",
}


def failed_download(start: bytes) -> str | None:
    """What a file that begins so is instead, in words; or None."""
    return next((what for what, pattern in _STARTS.items() if re.match(pattern, start)), None)
