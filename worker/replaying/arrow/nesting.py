"""A column of lists or structs, taken apart into columns of what they hold, and put together."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.words.array import Words
from worker.words.word import value_of


@cython.cfunc
def column_of(values: list[Any]) -> Words:
    words = Words(len(values), True)
    words.fill(values)
    return words


@cython.cfunc
def items_in(lists: Words) -> Words:
    items: list[Any] = []
    for index in range(lists.size):
        items += value_of(lists.at[index]) or ()
    return column_of(items)


@cython.cfunc
def with_items(lists: Words, items: Words) -> Words:
    """Lists of the same lengths."""
    values, made = items.listed(), lists.listed()
    end: i64 = 0
    for index in range(lists.size):
        if made[index] is not None:
            start, end = end, end + len(made[index])
            made[index] = values[start:end]
    return column_of(made)


@cython.cfunc
def member_in(structs: Words, name: Any) -> Words:
    """`name` is an index, if each struct is a list."""
    values = structs.listed()
    for index in range(structs.size):
        own = values[index]
        values[index] = own.get(name) if type(own) is dict else own[name] if own else None
    return column_of(values)


@cython.cfunc
def structs_of(members: list[Any], count: i64) -> Words:
    """Each as the list of its members."""
    columns = [each.listed() for each in members]
    return column_of([[column[index] for column in columns] for index in range(count)])
