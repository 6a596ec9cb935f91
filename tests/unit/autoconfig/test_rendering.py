from hypothesis import given
from hypothesis import strategies as st

from mmseg_ext.autoconfig.rendering import render_literal


@given(st.text(st.sampled_from('{}\'"\\\n $x7b')))
def test_literal_round_trips_without_template_delimiter(text):
    value = dict(names=[text], class_ids={text: 0, 1: 1})
    source = render_literal(value)
    assert eval(source) == value
    assert '{{' not in source
