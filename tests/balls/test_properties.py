"""Properties of every ball's worst case, on rows that hypothesis generates."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.balls.catalogue import compute_constraint_violation, for_each_family

pytestmark = for_each_family
property_settings = settings(derandomize=True, deadline=None, database=None, max_examples=20)

MAX_ROW_SIZE = 20
MAX_VALUE = 10
# The error allowed in a value, for outcomes of magnitude up to MAX_VALUE.
TOLERANCE = 1e-10

RADII = st.floats(-8, 2).map(lambda exponent: 10**exponent)
# Integers produce ties, and outcomes of probability 0.
VALUES = st.integers(-2, 2).map(float) | st.floats(-MAX_VALUE, MAX_VALUE, allow_subnormal=False)
WEIGHTS = st.integers(0, 2).map(float) | st.floats(-12, 0).map(lambda exponent: 10**exponent)


class Row(NamedTuple):
    p: np.ndarray
    v: np.ndarray


def generate_vectors(size, elements):
    return arrays(np.float64, size, elements=elements, fill=st.nothing())


@st.composite
def generate_rows(draw, max_size=MAX_ROW_SIZE):
    size = draw(st.integers(2, max_size))
    weights = draw(generate_vectors(size, WEIGHTS).filter(np.any))
    return Row(weights / weights.sum(), draw(generate_vectors(size, VALUES)))


@property_settings
@given(radius=RADII, row=generate_rows())
def test_worst_case_distribution_is_feasible(family, radius, row):
    q = family.build_ball(radius).worst_case(*row).distribution
    assert q.min() >= 0
    assert q.sum() == pytest.approx(1, abs=1e-13)
    assert compute_constraint_violation(family, radius + family.generator_error, row.p, q) <= 1e-9


@property_settings
@given(radius=RADII, row=generate_rows())
def test_worst_case_has_no_duality_gap(family, radius, row):
    worst = family.build_ball(radius).worst_case(*row)
    assert worst.lower_bound == pytest.approx(worst.distribution @ row.v, abs=TOLERANCE)
    assert worst.value == pytest.approx(worst.distribution @ row.v, abs=TOLERANCE)


@settings(property_settings, max_examples=10)
@given(radius=st.just(0.0) | RADII, row=generate_rows(max_size=5))
def test_worst_case_matches_reference(family, radius, row):
    expected = family.compute_exact_value(radius, *row)
    assert family.build_ball(radius).worst_case(*row).value == pytest.approx(expected, abs=TOLERANCE)


@property_settings
@given(radius=st.just(0.0) | RADII, increment=RADII, row=generate_rows())
def test_worst_case_is_decreasing_and_convex_in_radius(family, radius, increment, row):
    first, middle, last = family.build_ball(radius + increment * np.arange(3)).worst_case(*row).value
    assert row.p @ row.v + TOLERANCE >= first >= middle - TOLERANCE
    assert middle + TOLERANCE >= last >= row.v.min()
    assert middle <= (first + last) / 2 + TOLERANCE


@property_settings
@given(radius=RADII, row=generate_rows(), data=st.data())
def test_worst_case_is_increasing_nonexpansive_and_concave_in_values(family, radius, row, data):
    increment = data.draw(generate_vectors(len(row.v), VALUES.map(abs)))
    values = [row.v, row.v + increment / 2, row.v + increment]
    first, middle, last = family.build_ball(radius).worst_case(row.p, values).value
    assert -TOLERANCE <= last - first <= increment.max() + TOLERANCE
    assert middle >= (first + last) / 2 - TOLERANCE


@property_settings
@given(radius=RADII, row=generate_rows(), offset=st.floats(-1000, 1000), scale=st.floats(1e-3, 1e3))
def test_worst_case_is_translation_and_scale_equivariant(family, radius, row, offset, scale):
    values = [row.v, row.v + offset, scale * row.v]
    original, translated, scaled = family.build_ball(radius).worst_case(row.p, values).value
    assert translated - offset == pytest.approx(original, abs=TOLERANCE)
    assert scaled / scale == pytest.approx(original, abs=TOLERANCE)


@property_settings
@given(radius=RADII, row=generate_rows(), data=st.data())
def test_worst_case_is_permutation_invariant(family, radius, row, data):
    order = data.draw(st.permutations(range(len(row.p))))
    ball = family.build_ball(radius)
    expected = ball.worst_case(*row).value
    assert ball.worst_case(row.p[order], row.v[order]).value == pytest.approx(expected, abs=TOLERANCE)


@property_settings
@given(radius=RADII, row=generate_rows(), fraction=st.floats(0.01, 1), data=st.data())
def test_monotone_ball_has_no_higher_value_on_stochastically_lower_row(family, radius, row, fraction, data):
    source = data.draw(st.sampled_from(np.flatnonzero(row.p).tolist()))
    destination = data.draw(st.sampled_from(np.flatnonzero(row.v <= row.v[source]).tolist()))
    lower_p = row.p.copy()
    lower_p[source] -= fraction * row.p[source]
    lower_p[destination] += fraction * row.p[source]
    ball = family.build_ball(radius)
    original, lowered = ball.worst_case([row.p, lower_p], row.v).value
    assert ball.is_monotone
    assert lowered <= original + TOLERANCE
