"""The usual names of the columns of an export, and of the fields of a message.

They are in English, Spanish, Portuguese, French, Italian, German and Dutch. A pattern is matched
against a name's letters and digits alone, without accents.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from ruletide.model.name_matching import fold

_OF = "(de|del|dela|do|da|du|di|della|dell|d|del?l)?"
_KEY = "(id|uuid|guid)"
_NUMBER = "(no|nr|n|nro|num|number|numero|nummer|ref|reference|referencia|code|codigo|codice|cod)"
_ID = f"({_KEY}|{_NUMBER})"
_NAME = "(name|title|description|desc|nombre|nome|nom|naam|bezeichnung|omschrijving|libelle)"


def _named(noun: str, word: str) -> str:
    """Return a pattern for a word after a noun, as in `Order No`, or before it: `No de pedido`."""
    return f"({noun})s?{word}|{word}{_OF}({noun})"


_SALE = (
    "(pos|sales?|purchase|amazon)?(transaction|trans|txn|trx|order|invoice|receipt|basket|ticket"
    "|bill|cart|sale)|purchase|recibo|pedido|factura|fatura|venta|venda|transaccion|transacao"
    "|tique|cupom|commande|facture|vente|recu|panier|scontrino|ordine|fattura|ricevuta|transazione"
    "|vendita|(kassen|kassa)?bon|beleg|bestell(ung|ing)?|rechnung|auftrag|quittung|transaktion"
    "|transactie|factuur"
)
# An order may be paid as several of these.
_PART_OF_SALE = "check|cheque|document|documento|doc|folio"
_PRODUCT = (
    "item|product|prod|article|articulo|producto|produto|artigo|produit|articolo|prodotto|artikel"
    "|produkt"
)
_LINE = "(order|sale|invoice|pos)?(line|item|lineitem)s?"
_TILL = (
    "till|(cash)?register|(pos)?(terminal|device)|pos|workstation|(checkout)?lane|kiosk|caja|tpv"
    "|caixa|pdv|caisse|cassa|kasse|kassa"
)
_STORE = (
    f"shop|store|branch|(sales)?outlet|location|{_TILL}|tienda|sucursal|loja|filial|magasin"
    "|boutique|negozio|filiale|winkel|filiaal|site|restaurante?|ristorante|venue|cafe|local"
    "|merchant|franchise|establishment|establecimiento|estabelecimento|etablissement|standort"
    "|niederlassung|vestiging|punto(de)?venta|pointdevente|puntovendita"
)
_BUYER = (
    "customer|cust|client|member|user|household|shopper|buyer|cliente|kunde|kunden|klant|klanten"
)
_EVENT = "(transaction|trans|txn|order|invoice|receipt|sales?|purchase|orderpurchase|lineitem)"
_QUANTITY = (
    "quantity|quantities|qty|cantidad|quantidade|qtde?|quantite|qte|quantita|qta|menge|aantal"
)

PRODUCT_CODE = (
    f"{_named(f'{_PRODUCT}|stock', _ID)}|({_LINE}|product|variant)?(sku|barcode|upc|ean|plu|gtin)"
    f"{_ID}?|asin|{_LINE}productid"
)
# Each shop or till may number its own receipts.
SHOP = f"{_STORE}|storelocation|{_named(_STORE, f'({_NAME}|{_ID})')}"
TILL = f"{_TILL}|{_named(_TILL, f'({_NAME}|{_ID})')}"
CUSTOMER = f"{_BUYER}|{_named(_BUYER, f'({_ID}|key)')}"
MONEY = (
    ".*(price|total|amount|sales|cost|profit|margin|discount|tax|vat|tip|fee|refund|revenue|value"
    "|precio|importe|beneficio|descuento|preco|valor|lucro|desconto|prix|montant|remise|marge"
    "|prezzo|importo|sconto|preis|betrag|umsatz|rabatt|gewinn|prijs|bedrag|korting|winst).*"
)
# The date of something other than the sale, or a code that only looks like a date.
OTHER_DATE = (
    ".*(ship|deliver|dispatch|fulfil|pickup|arriv|(?<!ven)due|deadline|requi|promis|expect|estimat"
    "|schedul|birth|dob|expir|bestbefore|useby|sellby|valid|until|updat|modif|edited|chang|cancel"
    "|void|delet|refund|return|releas|launch|publish|manufact|harvest|stock|added|join|signup|since"
    "|regist(ered|ration)|hire|first|last|next|previous|renew|export|import|ingest|load|sync"
    "|receiv|settle|payout|sentat|version|batch|entrega|envio|venc|caduc|nacim|nascim|actualiz"
    "|atualiz|anul|devol|livraison|expedi|echeance|naissance|peremption|annul|miseajour|consegna"
    "|spedi|scadenza|nascita|aggiorn|liefer|versand|fallig|geburt|ablauf|haltbar|mhd|ander|storn"
    f"|lever|verzend|verval|geboorte|gewijzigd|{_BUYER}|{_PRODUCT}|account|employee|supplier"
    f"|vendor|subscri|promo|coupon).*|exp(date)?|({_STORE}).*(open|creat).*|.*(code|sku|id(?<!paid))"
)
# For each role, patterns from the likeliest down.
_NAMES_BY_ROLE = {
    "basket": (
        f"({_named(_SALE, _KEY)})(id)?|tid",
        _named(_SALE, _NUMBER),
        _named(_PART_OF_SALE, _ID),
        f"{_SALE}|check|folio",
        "id",
    ),
    "item": (
        f"({_LINE}|menu|full)?({_PRODUCT})s?({_NAME}|list|detail|(id)?(display)?name)?"
        f"|{_LINE}{_NAME}|({_NAME}|descripcion|descricao|descrizione){_OF}({_PRODUCT})"
        "|articoli|prodotti|produkte|artikelen|producten",
        "description|descripcion|descricao|descrizione|designation|libelle|bezeichnung"
        "|beschreibung|omschrijving",
        PRODUCT_CODE,
    ),
    "quantity": (
        f"({_LINE}|product|order|net|transaction)?({_QUANTITY})"
        "(sold|ordered|purchased|vendida|vendue|venduta)?|units(sold)?",
        # The first is WooCommerce's "Quantity (- Refund)".
        "quantityrefund|anzahl|stuckzahl|unidades|uds|cant|hoeveelheid",
    ),
    "time": (
        f"{_EVENT}?(date|time|datetime|timestamp)|{_EVENT}dt|createdat|soldat|heure",
        "date(created|sold|ofsale|order)|dateandtime|dateheure|tdat"
        f"|(fecha|data|hora|ora|(fecha|data)[ey]?h?ora|date)({_OF}({_SALE}))?"
        f"|(({_SALE})s?)?(datum|uhrzeit|zeit|zeitstempel|tijd|tijdstip)",
    ),
}


def ranked_names(role: str, names: list[str]) -> Iterator[list[str]]:
    """Yield the names that suggest `role`, in groups from the likeliest down."""
    if role == "basket" and {"name", "lineitem name"} <= set(map(fold, names)):
        # Shopify calls its order number "Name".
        yield [name for name in names if fold(name) == "name"]
        return
    if role == "basket":  # `customer.id` is not the sale's.
        others = CUSTOMER, SHOP, PRODUCT_CODE
        names = [n for n in names if not any(name_matches(n, pattern) for pattern in others)]
    for pattern in _NAMES_BY_ROLE[role]:
        if found := [name for name in names if name_matches(name, pattern)]:
            names = [name for name in names if name not in found]
            yield found


def names_for_role(role: str, names: list[str]) -> list[str]:
    """Return the column names that best suggest `role`: basket, item, quantity or time."""
    return next(ranked_names(role, names), [])


def count_suggested_roles(names: list[str]) -> int:
    """Return how many roles some of these column names suggest."""
    return sum(bool(names_for_role(role, names)) for role in _NAMES_BY_ROLE)


def numbered_item_names(names: list[str]) -> list[str]:
    """Return the names of a run of item columns: `Item 1, Item 2, ...`, or pandas' `0, 1, ...`."""
    found = [name for name in names if name_matches(name, rf"({_PRODUCT})\d+")]
    named = list(filter(None, names))
    if named == [str(i) for i in range(len(named))]:
        found = named
    return found if len(found) > 1 else []


def name_matches(name: str, pattern: str) -> bool:
    """Match a name by its letters: `Order #` as `orderno`; `item.id` as `id` or `itemid`."""
    return any(map(re.compile(pattern).fullmatch, _spellings(name)))


@lru_cache(maxsize=4096)
def _spellings(name: str) -> frozenset[str]:
    """Return the letters of the last part of a dotted path, and of its last two parts."""
    plain = unicodedata.normalize("NFKD", re.sub("#$", "no", fold(name)))
    parts = plain.split(".") if re.fullmatch(r"\w+(\.\w.*)+", plain) else [plain]
    return frozenset(re.sub(r"[\W_]", "", "".join(parts[-n:])) for n in (1, 2))
