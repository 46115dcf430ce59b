"""The same sales under the headers of real tills and data sets, read with no options."""

import csv
import io
from datetime import datetime, timedelta

import pytest

from ruletide.ingest.field_names import names_for_role
from ruletide.ingest.options import WindowReadOptions
from ruletide.ingest.reader import read_shard
from ruletide.ingest.reader_group import SINGLE_READER

PRODUCTS = ["Bun", "Latte", "Pie", "Salt, Pepper", "Soup", "Tea"]
SALES = [[0, 1], [1], [2, 4, 5], [0, 1, 3], [5], [2, 4], [1, 5], [0], [0, 2, 5], [1, 4]] * 3

# A column is `name`, which is blank, or `name:cell`. A cell that starts with ^ is on a sale's first
# line only. Its fields are those of `line_fields`.
EXPORTS = {
    "Square items": "Date:{date}|Time:{time}|Time Zone:London|Category:{group}|Item:{item}"
    "|Qty:{qty}|Price Point Name:Regular|SKU|Modifiers Applied|Gross Sales:£{price}"
    "|Net Sales:£{price}|Transaction ID:{hash}|Payment ID:p{hash}|Details:http://x/{hash}"
    "|Event Type:Payment|Location:Leith|Customer ID|Customer Reference ID|Unit:ea|Count:{qty}",
    "Toast": "Location:Main|Order Id:13000{id}|Order #:{daily}|Sent Date:{date} {time}"
    "|Order Date:{date} {time}|Check Id:14000{id}|Server:Ana|Table:4|Item Selection Id:15000{line}"
    "|Item Id:{code}|Master Id:{code}|SKU|PLU|Menu Item:{item}|Menu Group:{group}|Menu:Food"
    "|Net Price:{price}|Qty:{qty}.0|Void?:false",
    "Shopify": "Name:#{id}|Email:^{buyer}@x.org|Total:^{price}|Created at:{date} {time} -0400"
    "|Lineitem quantity:{qty}|Lineitem name:{item}|Lineitem price:{price}|Lineitem sku:{code}"
    "|Billing Name:^Al|Id:^66{id}|Receipt Number",
    "Shopify report": "Order ID:55{id}|Sale ID:77{line}|Date:{date}T{time}Z|Order:#{id}"
    "|Transaction type:product|Product type:{group}|Product:{item}|Variant SKU:{code}"
    "|Net quantity:{qty}|Net sales:{price}",
    "WooCommerce": "Order Number:{id}|Order Status:Completed|Order Date:{date} {time}"
    "|Customer Note|First Name (Billing):{buyer}|Transaction ID:{card}|Order Total Amount:{price}"
    "|SKU:{code}|Item #:{place}|Item Name:{item}|Quantity (- Refund):{qty}|Item Cost:{price}",
    "Squarespace": "Order ID:{id}|Email:^{buyer}@x.org|Created at:^{date} {time}"
    "|Lineitem quantity:{qty}|Lineitem name:{item}|Lineitem sku:{code}|Billing Name:^Al",
    "Etsy": "Sale Date:{date}|Item Name:{item}|Buyer:{buyer}|Quantity:{qty}|Price:{price}"
    "|Transaction ID:9{line}|Listing ID:{code}|Order ID:{id}|SKU",
    "Amazon": "amazon-order-id:{hash}|merchant-order-id|purchase-date:{date}T{time}Z"
    "|product-name:{item}|sku:{code}|asin:B{code}|quantity:{qty}|item-price:{price}",
    "Lightspeed": "ID:{line}|Sale ID:{id}|Date:{date} {time}|Description:{item}|Qty:{qty}"
    "|Retail:${price}|Subtotal:${price}|Customer:{buyer}",
    "Lightspeed X": "Date:{date} {time}|Receipt Number:{id}|Line Type:Sale Line"
    "|Customer Code:{buyer}|Quantity:{qty}|Total:{price}|Details:{item}|Register:Main"
    "|Status:CLOSED|Sku:{code}",
    "Loyverse": "Date:{date} {time}|Receipt number:1-{id}|Receipt type:Sale|Category:{group}"
    "|SKU:{code}|Item:{item}|Variant|Quantity:{qty}.000|Gross profit:-{price}|POS:POS 1"
    "|Store:Leith",
    "Clover": "Line Item Date:{date} {time}|Order Employee ID:E1|Item ID:{code}|Item Product Code"
    "|Item SKU|Order ID:{hash}|Item Name:{item}|Per Unit Quantity|Item Revenue:{price}"
    "|Refunded:false",
    "Zettle": "Date:{date}|Time:{time}|Receipt number:{id}|Staff:Al|Name:{item}|Variant|Unit"
    "|SKU:{some_code}|Quantity:{qty}|Price (GBP):{price}|Barcode",
    "SumUp": "Date:{date} {time}|Type:Sales|Transaction ID:{hash}|Payment Method:Card"
    "|Quantity:{qty}|Description:{item}|Category:{group}|SKU|Price (Gross):{price}|Account:a@x.org",
    "Odoo": "Order Ref:^Shop/{id}|Date:^{date} {time}|Receipt Number:^Order 1-{id}"
    "|Customer:^{buyer}|Order Lines/Product:{item}|Order Lines/Quantity:{qty}.0"
    "|Order Lines/Unit Price:{price}",
    "Odoo lines": "id:line_{line}|order_id/id:order_{id}|product_id/name:{item}|qty:{qty}",
    "Instacart": "order_id:{id}|product_id:{code}|add_to_cart_order:{place}|reordered:1",
    "dunnhumby": "household_key:{member}|BASKET_ID:269{id}|DAY:1|PRODUCT_ID:{code}|QUANTITY:{qty}"
    "|SALES_VALUE:{price}|STORE_ID:364|RETAIL_DISC:-0.6|TRANS_TIME:1631|WEEK_NO:1",
    "dunnhumby weeks": "SHOP_DATE:20070412|QUANTITY:{qty}|SPEND:{price}|PROD_CODE:{code}"
    "|PROD_CODE_10:{group}|CUST_CODE:{buyer}|BASKET_ID:994{id}|BASKET_SIZE:L|STORE_CODE:S1",
    "Olist": "order_id:{hash}|order_item_id:{place}|product_id:{code}|seller_id:s1|price:{price}",
    "Superstore": "Row ID:{line}|Order ID:CA-{id}|Order Date:{date}|Ship Date:{date}"
    "|Customer ID:{buyer}|Product ID:{code}|Product Name:{item}|Sales:{price}|Quantity:{qty}",
    "IBM coffee shop": "transaction_id:{id}|transaction_date:{date}|transaction_time:{time}"
    "|sales_outlet_id:3|customer_id:{member}|order:1|line_item_id:{place}|product_id:{code}"
    "|quantity:{qty}|line_item_amount:{price}",
    "Maven coffee shop": "transaction_id:{line}|transaction_date:{date}|transaction_time:{time}"
    "|transaction_qty:{qty}|store_id:5|store_location:Astoria|product_id:{code}|unit_price:{price}"
    "|product_category:{group}|product_type:{group}|product_detail:{item}",
    "Maven pizza": "order_details_id:{line}|order_id:{id}|pizza_id:{code}|quantity:{qty}"
    "|order_date:{date}|unit_price:{price}|pizza_category:{group}|pizza_name:{item}",
    "Kaggle groceries": "Member_number:{member}|Date:{date}|itemDescription:{item}",
    "Kaggle retail": "BillNo:{id}|Itemname:{item}|Quantity:{qty}|Date:{date} {time}|Price:{price}",
    "H&M": "t_dat:{date}|customer_id:{buyer}|article_id:{code}|price:{price}|sales_channel_id:2",
    "no receipts": "Date:{date}|Time:{time}|Product:{item}|Price:{price}",
    "Spanish": "Fecha:{date}|Nº de ticket:{id}|Código:{code}|Descripción:{item}|Cantidad:{qty}",
    "Portuguese": "Data:{date}|Número do pedido:{id}|Nome do produto:{item}|Qtd.:{qty}",
    "French": "Date:{date}|Heure:{time}|N° ticket:{id}|Famille:{group}|Désignation:{item}"
    "|Qté:{qty}",
    "German": "Datum:{date}|Bon-Nr.:{id}|Art.-Nr.:{code}|Artikelbezeichnung:{item}|Menge:{qty}",
    "Italian": "Data:{date}|Ora:{time}|Numero scontrino:{id}|Prodotto:{item}|Quantità:{qty}",
    "Dutch": "Datum:{date}|Bonnummer:{id}|Artikelnummer:{code}|Omschrijving:{item}|Aantal:{qty}",
    "unknown names, numbered daily": "Pvm:{date} {time}|Kuitti:{daily}|Tuote:{item}",
    "an unknown date, numbered daily": "Pvm:{date}|Order:{daily}|Item:{item}",
    "unknown names": "Pvm:{date}|Kuitti:{id}|Ryhmä:{group}|Koodi:{code}|Tuote:{item}|Hinta:{price}",
}
BY_CODE = {
    "Lightspeed X",
    "Instacart",
    "dunnhumby",
    "dunnhumby weeks",
    "Olist",
    "IBM coffee shop",
    "H&M",
}


def line_fields():
    line = 0
    for n, sale in enumerate(SALES):
        moment = datetime(2026, 3, 14, 9) + timedelta(days=n // 10, seconds=n * 601 + 1)
        for place, product in enumerate(sale, 1):
            line += 1
            yield {
                "line": line,
                "place": place,
                "id": 1001 + n,
                "daily": n % 10 + 1,
                "hash": f"{(n + 1) * 2654435761:x}",
                "card": f"ch_{n}" * (n % 2),
                "buyer": f"c{n % 10}",
                "member": 2000 + n % 10,
                "date": moment.date(),
                "time": moment.time(),
                "item": PRODUCTS[product],
                "code": 5000 + product,
                "some_code": f"{5000 + product}" * (product % 2),
                "group": "Food" if product % 2 else "Drink",
                "qty": 1 + (line % 5 == 0),
                "price": f"{product + 1}.50",
            }


def export(columns):
    names, _, cells = zip(*(column.partition(":") for column in columns.split("|")), strict=True)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(names)
    for fields in line_fields():
        shown = ("" if cell[:1] == "^" and fields["place"] > 1 else cell for cell in cells)
        writer.writerow(cell.lstrip("^").format(**fields) for cell in shown)
    return text.getvalue()


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_sales(read_text, name):
    table = read_text(export(EXPORTS[name]))
    labels = [str(5000 + i) for i in range(6)] if name in BY_CODE else PRODUCTS
    assert list(table) == [[labels[product] for product in sale] for sale in SALES]
    has_quantity = "{qty}" in EXPORTS[name]
    assert ("quantity" in table.report.guessed) == has_quantity


def test_joined_exports_with_an_id_of_two_columns(read_text):
    header, *rows = export(EXPORTS["unknown names, numbered daily"]).splitlines()
    table = read_text("\n".join([header, *rows[:2], header, *rows[2:]]))
    assert (len(table), table.report.left_out) == (len(SALES), {"a repeated header": 1})


def test_a_customers_name_is_not_the_item(read_text):
    table = read_text(export("Order:{id}|Name:{buyer}|SKU:{code}"))
    assert table.report.guessed["item"] == "'SKU'"


def test_sales_of_one_item_are_not_joined_by_their_customer(read_text, as_flags):
    table = read_text(export("Order:{line}|Customer:{buyer}|Date:{date}|Item:{item}"))
    assert len(table) == sum(map(len, SALES))
    assert "--basket Customer --basket Date (gives 30 baskets" in as_flags(table.report.message)


def test_a_moment_is_a_basket_though_a_later_customer_is_unknown(read_text):
    known = "".join(f"c{n},2026-03-14 {9 + n // 60}:{n % 60:02},a\n" for n in range(600))
    table = read_text("Customer,Time,Item\n" + known + ",2026-03-15 9:00,a\n,2026-03-15 9:00,b\n")
    assert list(table) == [["a"]] * 600 + [["a", "b"]]


def test_an_id_that_is_made_of_a_customer_does_not_show_them(save):
    options = WindowReadOptions(customer="Member_number", keeps_ids=True)
    table = read_shard(
        save(export("Member_number:card{buyer}|Date:{date}|Item:{item}")), options, SINGLE_READER
    )
    assert len(set(table.ids)) == len(SALES)
    assert not any("card" in id_ for id_ in table.ids)


def test_a_unit_of_measure_is_no_quantity(read_text):
    assert len(read_text(export("Ticket:{id}|Producto:{item}|Unidades:kg"))) == len(SALES)


def test_unknown_columns_in_no_order_are_not_guessed(read_text, refused):
    header, *rows = export("Kuitti:{id}|Koodi:{code}|Tuote:{item}").splitlines()
    with refused(match=r"Use --item Tuote --basket Kuitti \(gives 30 baskets of 6 items\)\.$"):
        read_text("\n".join([header, *rows[::3], *rows[1::3], *rows[2::3]]))


@pytest.mark.parametrize(
    ("role", "names", "found"),
    [
        ("basket", ["customer.id", "store.id", "order.id"], ["order.id"]),
        ("basket", ["customer.id", "lines.sku"], []),
        ("basket", ["id", "receipt_no"], ["receipt_no"]),
        ("item", ["customer.name", "line_items.name"], ["line_items.name"]),
        ("quantity", ["items", "quantities"], ["quantities"]),
        ("time", ["Sent Date", "Order Date", "Ship Date", "updated_at"], ["Order Date"]),
        ("time", ["Data", "Ora"], ["Data", "Ora"]),
    ],
)
def test_names_alone(role, names, found):
    assert names_for_role(role, names) == found
