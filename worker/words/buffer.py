# cython: nonecheck=False
"""Bytes that are written one piece after another."""

from __future__ import annotations

from typing import final

import cython
from cython import longlong as i64
from cython import p_const_uchar, p_uchar

from worker.words.word import (
    Block,
    Word,
    copy_text,
    free_block,
    new_block,
    resized,
    text_bytes,
    text_size,
    text_word,
)

if cython.compiled:
    from cython.cimports.libc.string import memcpy


@cython.no_gc
@cython.cclass
class Buffer:
    _block: Block
    _start: p_uchar  # the same memory; interpreted, a bytearray
    _room: i64
    size: i64  # in bytes
    _most: i64  # past which it raises BufferError rather than grow; 0 for no limit

    def __init__(self, most: i64 = 0) -> None:
        self._block, self._room, self.size, self._most = new_block(0), 0, 0, most
        if cython.compiled:
            self.grow(0)
        else:
            self._start = bytearray()  # type: ignore[assignment]

    def __dealloc__(self) -> None:
        free_block(self._block)

    @final
    @cython.cfunc
    @cython.inline
    def room_for(self, count: i64) -> p_uchar:
        """Where the next bytes go, until the next call. The writer adds their number to `size`.

        Only for compiled code.
        """
        if self.size + count > self._room:
            self.grow(count)
        return self._start + self.size  # type: ignore[operator, return-value]

    @final
    @cython.cfunc
    def grow(self, count: i64) -> None:
        words: i64 = (2 * self.size + count >> 3) + 8
        if self._most:
            self.check_fits(self.size + count)
            words = min(words, (self._most >> 3) + 1)
        if cython.compiled:
            self._block = resized(self._block, words)
            self._start = cython.cast(p_uchar, self._block)
        else:
            self._start = self._start.ljust(8 * words)  # type: ignore[attr-defined]
        self._room = 8 * words

    @final
    @cython.cfunc
    def check_fits(self, size: i64) -> None:
        if size > self._most:
            raise BufferError

    @final
    @cython.cfunc
    def copy(self, piece: bytes) -> None:
        self.copy_span(piece, len(piece))  # type: ignore[arg-type]

    @final
    @cython.cfunc
    def copy_span(self, data: p_const_uchar, size: i64) -> None:
        """They must not be its own."""
        if cython.compiled:
            memcpy(self.room_for(size), data, size)
        else:
            if self.size + size > self._room:
                self.grow(size)
            self._start[self.size : self.size + size] = data[:size]  # type: ignore[index]
        self.size += size

    @final
    @cython.cfunc
    def copy_word(self, text: Word) -> None:
        """For a word that `is_text`."""
        if cython.compiled:
            copy_text(self.room_for(text_size(text) + 8), text)
            self.size += text_size(text)
        else:
            self.copy(text_bytes(text, self._block))

    @final
    @cython.cfunc
    @cython.inline
    def add_byte(self, byte: i64) -> None:
        if self.size == self._room:
            self.grow(1)
        self._start[self.size] = byte
        self.size += 1

    @final
    @cython.cfunc
    def piece(self, start: i64, end: i64) -> bytes:
        piece: bytes = self._start[start:end]  # type: ignore[index, assignment]
        return piece if cython.compiled else bytes(piece)

    @final
    @cython.cfunc
    def take(self) -> bytes:
        """What has been written. It starts again."""
        size, self.size = self.size, 0
        return self.piece(0, size)

    @final
    @cython.cfunc
    def take_word(self) -> Word:
        """The same, as a text. Empty unless it is UTF-8."""
        size, self.size = self.size, 0
        return text_word(self._start, 0, size)
