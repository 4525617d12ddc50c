from tests.docs import tables


def test_the_reference_is_current():
    assert tables.PAGE.read_text("utf-8") == tables.render(), "Run `python -m tests.docs.tables`."
