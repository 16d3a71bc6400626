"""The fast path through word2vec text. It takes only rows that it is sure of."""

import numpy as np
from numpy.typing import NDArray

from lattice.kernels import kernel
from lattice.texts import Floats

# By sign, then exponent. A branch on the sign would be guessed wrongly half the time.
POWERS = np.array([[float(f"{sign}1e{power}") for power in range(-99, 100)] for sign in "+-"])


@kernel
def parse_plain_rows(
    data: NDArray[np.uint8],
    start: int,
    powers: NDArray[np.float64],
    vectors: Floats,
    words: NDArray[np.uint8],
) -> tuple[int, int, int]:
    """Parse lines from `start` into `vectors` and `words`, up to the first that is not plain.

    `data` ends in a line feed, which stops every scan; so does each word written.
    Returns where it stopped, how many rows it wrote, and how many bytes of words.
    """
    # Unsigned, an index needs no test for being negative, and one comparison tells a digit.
    one, ten, zero = np.uint64(1), np.uint64(10), np.uint64(ord("0"))
    rows = word_bytes = 0
    while start < len(data):
        at, word_end = np.uint64(start), word_bytes
        while data[at] != 32 and data[at] != 9 and data[at] != 10:
            words[word_end] = data[at]
            word_end += 1
            at += one
        plain = word_end > word_bytes
        for column in range(vectors.shape[1]):
            if not plain or (data[at] != 32 and data[at] != 9):
                return start, rows, word_bytes
            at += one
            negative = np.uint64(data[at] == 45)
            at += negative
            first = at
            digits, power = np.uint64(0), 0
            while data[at] - zero < ten:
                digits = digits * ten + (data[at] - zero)
                at += one
            plain = bool(at > first)
            if data[at] == 46:
                at += one
                while data[at] - zero < ten:
                    digits = digits * ten + (data[at] - zero)
                    power -= 1
                    at += one
            value = float(np.int64(digits))
            if at - first > np.uint64(18):  # too many digits for an integer
                value, plain = 0.0, plain and bool(at - first <= np.uint64(40))
                for byte in data[first:at]:
                    value = value if byte == 46 else value * 10 + (byte - zero)
                power = max(power, -40)
            if data[at] | 32 == 101:  # e or E
                sign = -1 if data[at + one] == 45 else 1
                at += one + np.uint64(data[at + one] == 45 or data[at + one] == 43)
                first, exponent = at, 0
                while 48 <= data[at] <= 57 and exponent < 50:
                    exponent = exponent * 10 + int(data[at]) - 48
                    at += one
                if at == first or exponent >= 50:
                    return start, rows, word_bytes
                power += sign * exponent
            # The true number lies between these two. If both round to one float32, so does it.
            value *= powers[negative, np.uint64(power + 99)]
            rounded = np.float32(value * (1 - 1e-14))
            plain &= (rounded == np.float32(value * (1 + 1e-14))) & (abs(value) < 3e38)
            vectors[rows, column] = rounded
        while data[at] == 32 or data[at] == 9:
            at += one
        at += np.uint64(data[at] == 13)
        if not plain or data[at] != 10:
            break
        words[word_end] = 10
        start, rows, word_bytes = int(np.int64(at)) + 1, rows + 1, word_end + 1
    return start, rows, word_bytes
