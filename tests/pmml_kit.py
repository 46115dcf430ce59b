"""Reads PMML's association models with the standard library, and checks their ids and totals."""

from typing import NamedTuple
from xml.etree import ElementTree

ODD_NAMES = [
    *("<b>&amp;</b>", "6\" o'clock", "]]>", "&#10;", "{0} %d", "NA", "007"),
    *(" two  spaces ", "tab\tline\nreturn\r\n", "\x7f\x85\u2028", "thé", "抹茶", "🍵"),
]
_NAMESPACE = {"": "http://www.dmg.org/PMML-4_4"}


class Model(NamedTuple):
    attributes: dict
    itemsets: list  # each one's items and support
    rules: list  # each one's sides, and its numbers by name


def read_models(document):
    return list(
        map(_model, ElementTree.fromstring(document).findall("AssociationModel", _NAMESPACE))
    )


def _model(model):
    def all_of(tag):
        found = model.findall(tag, _NAMESPACE)
        assert len(found) == int(model.get(f"numberOf{tag.removeprefix('Association')}s"))
        return found

    items = {each.get("id"): each.get("value") for each in all_of("Item")}
    sets = {s.get("id"): tuple(items[r.get("itemRef")] for r in s) for s in all_of("Itemset")}
    assert len(set(items.values())) == len(all_of("Item"))
    assert len(set(sets.values())) == len(all_of("Itemset"))
    assert all(int(each.get("numberOfItems")) == len(each) for each in all_of("Itemset"))
    rules = []
    for rule in all_of("AssociationRule"):
        numbers = rule.attrib | {each.get("name"): each.get("value") for each in rule}
        left, right = sets[numbers.pop("antecedent")], sets[numbers.pop("consequent")]
        rules.append((left, right, {name: float(text) for name, text in numbers.items()}))
    itemsets = [(sets[each.get("id")], float(each.get("support"))) for each in all_of("Itemset")]
    return Model(model.attrib, itemsets, rules)
