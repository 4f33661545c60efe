"""Turns JSON records into Arrow tables."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow

Record = dict[str, Any]

NOT_FINITE = ("nan", "inf", "-inf")  # JSON has these floats as text.
GROUPS = ("key", "values", "fields", "counters")


def with_floats(value: Any) -> Any:
    if isinstance(value, list):
        return [with_floats(each) for each in value]
    if isinstance(value, dict):
        return {name: with_floats(each) for name, each in value.items()}
    return float(value) if value in NOT_FINITE else value


def flat(record: Record) -> Record:
    """A group's members become columns. One whose name is taken gets `_2`, as in SQLite."""
    row: Record = {}
    is_probes = record["type"] in ("aggregate", "event")
    own = {
        name: value
        for name, value in record.items()
        if name not in (*GROUPS, "type") and not (is_probes and name == "probe")
    }
    groups = [record.get(name) or {} for name in GROUPS]
    for group in [own, *groups] if record["type"] != "aggregate" else [*groups, own]:
        for name, value in group.items():
            if group is not own and name in row and row[name] == value:
                continue
            free, number = name, 1
            while free in row:
                number += 1
                free = f"{name}_{number}"
            row[free] = value
    return row


def leaves(value: Any) -> Iterable[Any]:
    if isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    elif value is not None:
        yield value


def column(values: list[Any]) -> pyarrow.Array[Any]:
    """It has the one type that holds all values exactly, which is text if there is no other."""
    import pyarrow

    is_text = any(isinstance(each, str) and each not in NOT_FINITE for each in leaves(values))
    for kind in (None, pyarrow.uint64(), pyarrow.list_(pyarrow.uint64())):
        if kind is not None and not all(type(each) is int for each in leaves(values)):
            break
        try:
            return pyarrow.array(values if is_text else with_floats(values), kind)
        except (pyarrow.ArrowException, OverflowError):
            continue
    texts = [each if each is None or isinstance(each, str) else json.dumps(each) for each in values]
    return pyarrow.array(texts)


def arrow_table(records: Iterable[Record]) -> pyarrow.Table:
    import pyarrow

    rows = [flat(each) for each in records]
    names = dict.fromkeys(name for row in rows for name in row)
    return pyarrow.table({name: column([row.get(name) for row in rows]) for name in names})
