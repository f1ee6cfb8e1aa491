"""Words and blocks of them, when interpreted. Compiled modules get the same from word.h.

A word is a plain integer, such as a time or an index, or else it holds a value. Its place says
which. A value word is 0 when empty, which is null. It owns what it holds: it is copied by `share`,
overwritten by `put` and emptied by `clear`. Compiled, numbers, booleans and texts need no object.

A function that makes a word, such as `int_word`, gives it to the caller to `put` somewhere. A word
that is passed as an argument is only lent.
"""

import struct
from typing import Any

Word = int
Block = list[int]

# A longer text stays an object, which the events of one record can share without copying it.
_LONGEST_TEXT_WORD = 8192


def word_of(value: Any) -> Word:
    if type(value) is int:
        return int_word(value)
    if type(value) is str and len(value) <= _LONGEST_TEXT_WORD:
        data = value.encode(errors="surrogatepass")
        return text_word(data, 0, len(data)) or boxed(value)
    return 0 if value is None else boxed(value)


def boxed(value: Any) -> Word:
    """Holds the very object, and is never empty. It must not be compared with other words."""
    return as_word((value,))


def value_of(word: Any) -> Any:
    """None if it is empty."""
    if type(word) is tuple:
        return word[0]
    return word >> 1 if word else None


def is_int(word: Word) -> bool:
    """Whether it holds an integer of 63 bits, so that two of them add up within 64."""
    return type(word) is int and word != 0


def int_of(word: Word) -> int:
    """For such an integer. An empty word gives 0."""
    return word >> 1


def int_word(number: int) -> Word:
    return 2 * number + 1 if -(2**62) <= number < 2**62 else boxed(number)


def is_float(word: Any) -> bool:
    return type(word) is tuple and type(word[0]) is float


def float_of(word: Any) -> float:
    """0.0 if it holds no float."""
    number: float = word[0] if is_float(word) else 0.0
    return number


def float_word(number: float) -> Word:
    return boxed(number)


def float_bits(number: float) -> int:
    """Its IEEE 754 form, as a signed integer."""
    return int.from_bytes(struct.pack(">d", number), signed=True)


def bits_float(bits: int) -> float:
    return float(struct.unpack(">d", bits.to_bytes(8, signed=True))[0])


def is_number(word: Word) -> bool:
    """An integer of any size, or a float."""
    return type(value_of(word)) in (int, float)


def is_exact(word: Word) -> bool:
    """Whether it is a float, or an integer that `real_of` does not round."""
    return abs(int_of(word)) <= 2**53 if is_int(word) else is_float(word)


def real_of(word: Word) -> float:
    """For a float, or an integer of 63 bits."""
    return float(int_of(word)) if is_int(word) else float_of(word)


def is_bool(word: Word) -> bool:
    return type(value_of(word)) is bool


def bool_word(truth: Any) -> Word:
    return boxed(bool(truth))


def is_true_word(word: Word) -> bool:
    return value_of(word) is True


def is_text(word: Any) -> bool:
    """Whether it holds UTF-8. A text over 8 KiB, or with a lone surrogate, is an object instead."""
    return type(word) is tuple and len(word) == 2


def is_utf8(data: Any, at: int, end: int) -> bool:
    return bool(text_word(data, at, end))


def text_word(data: Any, at: int, end: int) -> Word:
    """Empty unless those bytes are UTF-8."""
    utf8 = bytes(data[at:end])
    try:
        text = utf8.decode()
    except UnicodeDecodeError:
        return 0
    return as_word((text, utf8)) if len(utf8) <= _LONGEST_TEXT_WORD else boxed(text)


def text_size(word: Any) -> int:
    """In bytes, for a word that `is_text`, as are the next two."""
    return len(word[1])


def text_bytes(word: Any, spare: Block) -> Any:
    """They last as long as the word and the block, whose first word may be used for them."""
    return word[1]


def copy_text(into: Any, word: Word) -> None:
    """There must be room for it, and for at least 8 bytes."""
    into[: text_size(word)] = text_bytes(word, [])


def is_same_text(a: Word, b: Word) -> bool:
    return bool(value_of(a) == value_of(b))


def is_less(a: Word, b: Word) -> bool:
    return bool(value_of(a) < value_of(b))


def hash_of(word: Word, seed: int) -> int:
    """31 bits for a text or an integer, which nobody can foresee without the seed."""
    return hash((word, seed)) & 0x7FFFFFFF


def call_on_text(function: int, word: Word) -> int:
    """Calls a C function of a pointer and a size, by its address."""
    raise NotImplementedError("only compiled code calls C")


def high_product(a: int, b: int) -> int:
    """The upper half of the product of two unsigned numbers of 64 bits."""
    return a * b >> 64


def let_go(word: Word) -> None:
    """Gives up a word that is owned, but lies in no block."""


def share(word: Word) -> Word:
    return word


def put(block: Block, at: int, word: Word) -> None:
    block[at] = word


def clear(block: Block, at: int, count: int) -> None:
    block[at : at + count] = [0] * count


zero = clear  # for words that own nothing, or whose values have moved


def new_block(size: int) -> Block:
    """Zeroed."""
    return [0] * size


def resized(block: Block, size: int) -> Block:
    """The old block is gone. Added words are not zeroed."""
    block[size:] = [-2] * (size - len(block))
    return block


def free_block(block: Block) -> None:
    """Its values must have been cleared."""
    block.clear()


def as_block(word: Any) -> Block:
    block: Block = word
    return block


def as_word(block: Any) -> Word:
    word: Word = block
    return word


def is_block(word: Any) -> bool:
    """Of a word that holds a block, an idle one, or an integer: whether it is the first."""
    return type(word) is list


def idle(word: Any) -> Word:
    """Marks a block's word, which is then of no use until `unidle`."""
    return as_word((word,))


def unidle(word: Any) -> Word:
    return as_word(word[0] if type(word) is tuple else word)


def move(into: Block, at: int, source: Block, start: int, count: int) -> None:
    """Copies words as they are. The two ranges may overlap."""
    into[at : at + count] = source[start : start + count]


def prefetch(block: Block, at: int) -> None:
    """A hint that the word will be read soon."""


def prefetch_value(word: Word) -> None:
    """The same hint, for a value that lies outside its word."""
