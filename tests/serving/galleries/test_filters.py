import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curvelens.models.errors import InputError
from curvelens.serving.galleries.index.columns import Column, field_of
from curvelens.serving.galleries.index.filters import evaluate, parse

ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
ordered = st.sampled_from([0, 1, 2.5, -3, 2**60, 2**60 + 1, "", "1", "a", "b'; --"])
values = ordered | st.sampled_from([True, False, None])
conditions = st.one_of(
    values,
    st.dictionaries(st.sampled_from(["$eq", "$ne"]), values, min_size=1),
    st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(values, max_size=3), min_size=1),
    st.dictionaries(st.sampled_from(list(ORDERS)), ordered, min_size=1, max_size=2),
    st.fixed_dictionaries({"$exists": st.sampled_from([True, False, 0, 1])}),
)
queries = st.recursive(
    st.dictionaries(st.sampled_from("xy"), conditions),
    lambda inner: st.dictionaries(st.sampled_from(["$and", "$or", "$nor"]), st.lists(inner, min_size=1, max_size=2)),
    max_leaves=3,
)


def passing(query, records):
    def column(name):
        made = Column(len(records), reads_times=True)
        made.put(np.arange(len(records)), [field_of(record, name) for record in records])
        return made

    return np.flatnonzero(evaluate(parse(query), column, len(records))).tolist()


def slowly(query, record):
    def kind(value):
        return float if type(value) is int else type(value)

    def holds(key, name, operand):
        value = record.get(key)
        if name in ORDERS:
            return kind(value) is kind(operand) and ORDERS[name](value, operand)
        if name == "$exists":
            return (key in record) == operand
        among = any(kind(value) is kind(each) and value == each for each in (operand if "in" in name else [operand]))
        return among != name.startswith("$n")

    def part(key, test):
        if key.startswith("$"):
            results = [slowly(inner, record) for inner in test]
            return {"$and": all(results), "$or": any(results), "$nor": not any(results)}[key]
        return all(holds(key, *pair) for pair in (test if isinstance(test, dict) else {"$eq": test}).items())

    return all(part(*pair) for pair in query.items())


@given(queries, st.lists(st.dictionaries(st.sampled_from("xy"), values), min_size=15, max_size=30))
def test_columns_agree_with_a_loop_over_the_items(query, records):
    assert passing(query, records) == [place for place, record in enumerate(records) if slowly(query, record)]


def test_times_compare_as_moments_however_they_are_written():
    times = ["2027-01-04T10:00:00", "2027-01-04 12:30", "2027-01-04T13:00:00+02:00", "2027-01-05", "soon"]
    between = {"time": {"$gte": "2027-01-04T10:30:00Z", "$lt": "2027-01-05"}}
    assert passing(between, [{"time": time} for time in times]) == [1, 2]


def test_lists_and_inner_fields_are_reached():
    records = [{"tags": ["bag", "hat"], "box": {"height": 90}}, {"tags": [], "box": {"height": 200}}, {"box": 3}]
    assert passing({"tags": "hat"}, records) == [0]
    assert passing({"box.height": {"$not": {"$lt": 100}}}, records) == [1, 2]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"x": {"$regex": "a"}}, r"\$regex is not an operator"),
        ({"x": {"$gt": 1, "lt": 3}}, "lt is not an operator"),
        ({"$where": "1"}, r"\$where"),
        ({"x": {"$in": 3}}, "takes a list"),
        ({"x": {"$gt": None}}, "takes a number"),
        *[({field: {"$exists": odd}}, "true or false") for field in ("x", "label") for odd in ("false", None, 2, [])],
        ({"x": {"$in": [{"$gt": 1}]}}, "no operators"),
        ({"x": {"$ne": {"$exists": True}}}, "no operators"),
        ({"label": {"$gt": 9}}, "ordered as text"),
        ({"label": ["a", "b"]}, r"use \$in"),
        ({"label": {"$ne": True}}, "a label is text"),
        ({"$or": [3]}, "must be an object"),
        ({"$or": [{"x": place} for place in range(300)]}, "more than 200"),
    ],
)
def test_a_wrong_filter_is_named_even_on_no_items(query, cause):
    with pytest.raises(InputError, match=cause):
        passing(query, [])
