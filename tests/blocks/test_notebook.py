"""What a notebook's user sees."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import renyiflow as rf
from renyiflow import blocks as b
from renyiflow.errors import WiringError
from renyiflow.flowgraphs import Tag
from tests.blocks.test_receiving import NOON, collected
from tests.reference import draw

X = draw("gaussian", (2, 4000))


@pytest.mark.parametrize(
    ("settings", "name", "second"),
    [
        ({"rate": None}, "sample", 199),
        ({"rate": 10}, "seconds", 19.9),
        (
            {"rate": 10, "tags": [Tag(0, "time", NOON)]},
            "time",
            pd.Timestamp("2023-11-14 22:13:39.9Z"),
        ),
    ],
)
def test_results_have_times_and_names(settings, name, second):
    result = collected(X, b.Entropy(every=100), cut=333, names=["Flow", "Level"], **settings)
    table, array = result.to_pandas(), result.to_xarray()
    assert (table.index.name, table.index[1], [*table]) == (name, second, ["Flow", "Level"])
    assert (array.name, array.dims) == ("entropy", ("channel", name))
    assert_array_equal([table["Level"], array.sel(channel="Level")], [np.asarray(result)[1]] * 2)


def test_events_make_a_table():
    x = X + 9 * np.outer([0, 1], np.arange(4000) >= 3000)
    tags = [Tag(0, "time", NOON)]
    result = collected(x, b.Monitor(), rate=1, names=["Flow", "Level"], tags=tags)
    (event,) = result.event_table().itertuples()
    assert (event.name, event.kind) == ("Level", "signal")
    assert_allclose(event.time.timestamp(), NOON + 3000, rtol=0, atol=2)
    assert len(result.event_table(onsets=True)) == 2


def test_an_empty_result_is_an_empty_table():
    result = b.Collect()
    assert result.to_pandas().empty and not result.to_xarray().size
    assert result.event_table().query("kind == 'signal'").empty


def graph():
    branches = [b.Scaler() | b.Entropy(every=100) | b.CsvSink("<b>&.csv"), b.Monitor(4)]
    return b.ArraySource(X, 2.4e6) | b.Gate(np.abs, above=0.5) | b.IirFilter.deemphasis() | branches


def test_a_repr_shows_parameters_and_branches():
    assert repr(graph()) == (
        "ArraySource(<2×4000 array>, 2400000) | Gate(absolute, above=0.5) | "
        "IirFilter.deemphasis(7.5e-05) | "
        "Tee(Scaler() | Entropy(every=100) | CsvSink('<b>&.csv'), Monitor(4))"
    )


def test_a_graph_draws_itself_and_text_stays_text():
    drawing = ElementTree.fromstring(graph()._repr_svg_())
    texts = [each.text for each in drawing.iter("{http://www.w3.org/2000/svg}text")]
    assert {"Gate", "above=0.5", "Tee", "every=100", "'<b>&.csv'", "Monitor"} <= set(texts)
    assert len(drawing.findall(".//{*}rect")) == 9


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("b.Entropy().update(X)", WiringError, "renyiflow.ForgettingEntropy's update"),
        ("b.Resample(8000).update(X)", WiringError, r"ArraySource\(x\) \| Resample\(8000\)"),
        ("b.ArraySource(X) | rf.ForgettingEntropy()", WiringError, r"Entropy\(estimator\)"),
        ("b.Channelizer", AttributeError, "renyiflow.blocks.Channeliser"),
        ("from renyiflow.blocks import Channelizer", ImportError, "blocks.Channeliser"),
        ("from renyiflow.blocks import IIRFilter", ImportError, "blocks.IirFilter"),
        ("rf.Entropy", AttributeError, "renyiflow.blocks.Entropy"),
        ("from renyiflow.blocks import ForgettingEntropy", ImportError, "renyiflow.Forgetting"),
    ],
)
def test_a_mistake_points_to_the_right_thing(code, error, message):
    with pytest.raises(error, match=message):
        exec(code, {"b": b, "rf": rf, "X": X})
