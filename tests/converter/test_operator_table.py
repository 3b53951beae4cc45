from scripts import operator_table


def test_the_tables_in_the_docs_are_current():
    page = operator_table.PAGE.read_text(encoding="utf-8")
    assert page == operator_table.updated_page(), "run python scripts/operator_table.py"
