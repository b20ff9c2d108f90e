import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from curvelens.serving.csv_export import Table


@given(st.text(' \t\r\n=+-@",;aé血'))
def test_text_comes_back_whole_and_never_as_a_formula(text):
    _, (cell, number) = csv.reader(io.StringIO(Table(("name", "x"), [(text, -1.5)]).to_csv(), newline=""))
    assert cell.removeprefix("'") == text
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert number == "-1.5"
