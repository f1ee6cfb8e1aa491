"""Users' functions for `enrich`."""

import numpy
import pandas
import polars

calls = []


def halve(columns):
    calls.append(columns)
    return {"half": [None if n is None else n / 2 for n in columns["n"]], "ignored": 1}


def in_numpy(columns):
    return {"half": numpy.array(columns["n"]) / 2}


def in_pandas(columns):
    return pandas.DataFrame(columns).assign(half=lambda rows: rows.n / 2)


def in_polars(columns):
    return polars.DataFrame({"half": columns["n"]}) / 2


def fails(columns):
    return {"half": [1 / (3 - n) for n in columns["n"]]}


def short(columns):
    return {"half": []}


def misnamed(columns):
    return {"other": columns["n"]}


def not_json(columns):
    return {"half": [object() for _ in columns["n"]]}
