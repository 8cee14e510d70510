"""Flatbuffers as plain dicts, by a schema that is written as data. Every offset is checked.

A schema gives each table's fields in order, as "name:type". A type is one of `struct`'s letters, "str", "bytes", the
name of a table or a union, or one of those in brackets for a vector. A union is a tuple of "Member" or "Member:Table";
its value is a table with the member's name under "type". A field that is absent is zero, empty or None.
"""

import struct
from collections.abc import Mapping
from functools import cache
from mmap import mmap
from typing import Any

Schema = Mapping[str, str | tuple[str, ...]]
Table = dict[str, Any]

_EXPANSION = 16  # tables and vectors can be shared, so a few bytes could ask for any amount of work


class Reader:
    """Raises `ValueError` or `struct.error` where the bytes do not hold what the schema says."""

    def __init__(self, schema: Schema, data: mmap | bytes, span: range) -> None:
        self._schema, self._data, self._span = schema, data, span
        self._allowance = _EXPANSION * len(span)
        self.newer: set[str] = set()  # the tables that had more fields than the schema

    def root(self, name: str) -> Table:
        return self._table(name, self._follow(self._span.start))

    def _numbers(self, code: str, at: int, count: int = 1) -> tuple[Any, ...]:
        self._allowance -= count
        if at < self._span.start or at + count * _width(code) > self._span.stop or self._allowance < 0:
            raise ValueError
        return struct.unpack_from(f"<{count}{code}", self._data, at)

    def _follow(self, at: int) -> int:
        return at + int(self._numbers("I", at)[0])

    def _table(self, name: str, at: int) -> Table:
        vtable = at - self._numbers("i", at)[0]
        slots = iter(self._numbers("H", vtable + 4, max(self._numbers("H", vtable)[0] // 2 - 2, 0)))
        table: Table = {}
        for field, kind in fields(self._schema[name]):
            slot, members = next(slots, 0), self._schema.get(kind)
            if isinstance(members, tuple):  # a union takes two slots
                table[field] = self._member(members, slot and self._numbers("B", at + slot)[0], at, next(slots, 0))
            else:
                table[field] = self._value(kind, at + slot) if slot else _absent(kind)
        if any(slots):
            self.newer.add(name)
        return table

    def _member(self, members: tuple[str, ...], code: int, at: int, slot: int) -> Table | None:
        if not code or not slot:
            return None
        if code > len(members):
            return {"type": f"type {code}"}
        member, _, table = members[code - 1].partition(":")
        return {"type": member} | self._table(table or member, self._follow(at + slot))

    def _value(self, kind: str, at: int) -> Any:
        if len(kind) == 1:
            return self._numbers(kind, at)[0]
        at = self._follow(at)
        if kind in self._schema:
            return self._table(kind, at)
        count, start = self._numbers("I", at)[0], at + 4
        if kind == "str":
            return bytes(self._numbers("s", start, count)[0]).decode(errors="backslashreplace")
        if kind == "bytes":  # only where they lie, since they may be weights
            return within(self._span, start - self._span.start, count)
        if len(item := kind[1:-1]) == 1:
            return list(self._numbers(item, start, count))
        return [self._value(item, start + 4 * index) for index in range(count)]


def within(span: range, offset: int, length: int) -> range:
    if offset + length > len(span):
        raise ValueError
    return range(span.start + offset, span.start + offset + length)


@cache
def fields(table: str) -> list[tuple[str, str]]:
    return [(name, kind) for name, _, kind in (field.partition(":") for field in table.split())]


@cache
def _width(code: str) -> int:
    return struct.calcsize(f"<{code}")


def _absent(kind: str) -> Any:
    if len(kind) == 1:
        return struct.unpack(f"<{kind}", bytes(_width(kind)))[0]
    return [] if kind.startswith("[") else {"str": "", "bytes": range(0)}.get(kind)
