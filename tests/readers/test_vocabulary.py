"""The names, marks and numbers that files and streams both know."""

import io
import zipfile
from decimal import Decimal

import pytest

from ruletide.ingest.field_names import SHOP, name_matches
from ruletide.ingest.formats.stream_or_table import table_type
from ruletide.ingest.numbers import parse_number
from ruletide.ingest.time_roles import evident_time
from ruletide.ingest.voids import is_void_column, says_voided, without_void_mark

SALES_DATES = (
    "Day,Business Day,Trading Date,Report Date,Check Date,Sent Date,Closed At,Opened,Paid at,Paid,"
    "Completed At,Created,Order Placed,Buchungsdatum,business_date,When"
)
OTHER_DATES = (
    "Ship Date,Delivery Date,Due Date,Date of Birth,Expiry,updated_at,Cancelled at,Lieferdatum,"
    "Product Created,customer.created_at,Member Since,Fecha de entrega,Version,received_at"
)
SHOPS = "Site,Restaurant,Venue,Café,Local,Standort,Device Name,Workstation,Lane,Merchant ID"


def test_any_date_but_that_of_something_else_tells_ids_apart():
    for name in f"{SALES_DATES},{OTHER_DATES}".split(","):
        names, _, is_clear = evident_time({name: ["14/03/2026"]}, "Item")
        assert (names, is_clear) == ((name,) * (name in SALES_DATES.split(",")), False)


def test_shops_and_tills():
    assert [name for name in SHOPS.split(",") if not name_matches(name, SHOP)] == []


def test_a_one_hot_product_may_have_a_shops_name(read_text):
    assert list(read_text("café,pain,lait\n2,1,0\n0,0,1\n")) == [["café", "pain"], ["lait"]]


@pytest.mark.parametrize(
    ("text", "mark", "number"),
    [
        *[("12,-", ",", "12"), ("CHF 12.-", ".", "12"), ("12,-- €", ",", "12")],
        *[("-12,-", ",", "-12"), ("1.200,-", ",", "1200"), ("1.200,-", ".", None)],
        *[("12-", ".", "-12"), ("12,50-", ",", "-12.5"), ("1/2", ",", "0.5")],
        *[("1 1/2", ".", "1.5"), ("-1/4 kg", ".", "-0.25"), ("1½", ".", "1.5"), ("½", ".", "0.5")],
        *[("1/0", ".", None), ("14/3", ".", None), ("1/2/2026", ".", None)],
    ],
)
def test_dashes_and_fractions(text, mark, number):
    assert parse_number(text, mark) == (number and Decimal(number))


def test_a_price_with_no_cents_is_no_sign_of_returns(read_text):
    assert not read_text("Bon;Artikel;Total\n1;a;12,-\n1;b;3,50\n").report.notes


def test_void_marks():
    marked = (
        "Storniert=WAHR,Anulado=VERDADERO,Anulado=S,Annulé=VRAI,Cancelado=Sim,Voided=-1,"
        "Tipo=Anulado,Stornokennzeichen=1,Status=wc-cancelled,Status=Cancelled by customer,"
        "type=order.cancelled,Void Reason=Customer requested,Financial Status=voided"
    )
    unmarked = (
        "Status=cancellation requested,Status=not cancelled,Status=partially cancelled,"
        "Status=Cancel - pending,type=payment.cancelled,Anulado=N,Void Reason=,Void Reason=none,"
        "Void Reason=N/A,Void Reason=not cancelled,Cancel Reason=cancellation requested"
    )
    cells = [each.split("=") for each in f"{marked},{unmarked}".split(",")]
    found = [f"{n}={cell}" for n, cell in cells if is_void_column(n) and says_voided(n, cell)]
    assert found == marked.split(",")


def test_a_label_of_many_stars_is_read():
    stars = "*" * 500_000  # Quadratic time would be hours.
    assert without_void_mark(f"{stars}xvoid") is None
    assert without_void_mark(f"{stars}void{stars}Pie") == "Pie"


def test_the_type_of_a_table_on_a_pipe():
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("sales.json", '\n{"items": []}\n')
    starts = {
        "parquet": b"PAR1\0\0",
        "zip": zipped.getvalue(),
        "arff": b"@relation sales\n@attribute tea {t}",
        "dat": b"1 2 3\n2 3",
        "csv": b"Order,Item\n1,tea",
        None: b'broken\n{"items": []}',
    }
    assert [table_type(start.split(b"\n")) for start in starts.values()] == list(starts)


def test_a_quantity_is_never_advised_as_the_item(read_text, refused):
    with refused("(?s)^(?!.*--item Qty).*no column is clearly the item"):
        read_text("Order,Qty\n1,1\n1,2\n2,1\n2,3\n")


@pytest.mark.parametrize("name", ["Items", "Product"])
def test_items_between_spaces_are_not_taken_for_one(read_text, refused, name):
    with refused(r"--item-separator ' ' \(gives 3 baskets of 3 items\)"):
        read_text(f"Order,{name}\n1,bread milk\n2,milk jam\n3,jam bread\n")


def test_a_long_tab_gets_one_note(read_text, as_flags):
    rows = "".join(f"7,2026-03-14 {hour}:00,item {hour}\n" for hour in (12, 15, 17, 19))
    [note] = map(as_flags, read_text("Order ID,Time,Item\n" + rows).report.notes)
    assert "--basket-span all" in note
    assert "30m" not in note
