"""Files that look like something they are not."""

import pytest

from ruletide.ingest.taxonomy_reader import read_taxonomy
from ruletide.model.errors import InputError


def test_line_numbers_and_counts_are_not_guessed_to_be_items(read_text):
    assert list(read_text("Order,Line Item,SKU\n1,1,a\n1,2,b\n")) == [["a", "b"]]
    assert list(read_text("Order,Product ID\n1,1\n1,2\n")) == [["1", "2"]]
    totals = "Order,Items,Total\n1,3,4.5\n2,1,2\n"
    with pytest.raises(InputError, match="'Items' may hold counts"):
        read_text(totals)
    assert list(read_text(totals, item="Items")) == [["3"], ["1"]]


@pytest.mark.parametrize("minus", ["-1", "1-", "(1)", "−1"])
def test_an_unused_column_with_a_late_negative_is_named(read_text, as_flags, minus):
    text = "Bon;Artikel;Preis;Kpl\n" + "1;a;2,5;1\n" * 600 + f"2;b;-;{minus}\n"
    columns = {"basket": "Bon", "item": "Artikel"}
    [note] = read_text(text, **columns).report.notes
    assert "--quantity Kpl" in as_flags(note)
    assert list(read_text(text, quantity="Kpl", **columns)) == [["a"]]
    assert not read_text(text, quantity="", **columns).report.notes


def test_counts_in_a_joined_cell(read_text):
    text = 'Order,Items\n1,"2 x Latte, Bun x3"\n2,"Latte, 2 x 4 timber"\n'
    table = read_text(text)
    assert list(table) == [["Bun", "Latte"], ["2 x 4 timber", "Latte"]]
    assert "'2 x Latte'" in str(table.report)
    assert "2 x Latte" in read_text(text, exact_labels=True).labels


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_no_mark(read_text, encoding, refused):
    content = "Order,Item\r\n1,a\r\n".encode(encoding)
    with refused(match=f"--encoding.*{encoding}"):
        read_text(content)
    assert list(read_text(content, encoding=encoding)) == [["a"]]


def test_a_taxonomy_in_another_encoding_gets_advice_that_works(save, as_flags):
    text = "item,category\ncafé,drink\n"
    with pytest.raises(InputError, match="Save it as CSV UTF-8") as refusal:
        read_taxonomy(save(text.encode("cp1252")))
    assert "--encoding" not in as_flags(refusal.value)
    assert "café" in read_taxonomy(save(text.encode("utf-8-sig")))
