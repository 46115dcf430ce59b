"""Rules or itemsets as PMML 4.4, the XML that scoring engines and R's arules load."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import chain
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
from numpy.typing import NDArray

from ruletide.model.arrays import Indices, positions_of
from ruletide.model.errors import InputError
from ruletide.model.option_text import OptionText
from ruletide.model.rule import CORE_METRICS
from ruletide.model.tuning import tuning
from ruletide.results.columns import ItemsetList, RuleList
from ruletide.results.frames import of_one_type
from ruletide.results.snapshot_data import SnapshotData
from ruletide.results.text_columns import Cells, item_cells, join_rows, json_array

#: XML 1.0 has no way to write these, not even as character references.
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
#: The metrics that PMML has an attribute for. Other columns are written as extensions.
_RULE_ATTRIBUTES = {name: name for name in (*CORE_METRICS, "leverage")} | {"jaccard": "affinity"}

_DOCUMENT_START = """<?xml version="1.0" encoding="UTF-8"?>
<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4">
  <Header><Application name="ruletide" version="{version}"/></Header>
  <DataDictionary numberOfFields="2">
    <DataField name="transaction" optype="categorical" dataType="string"/>
    <DataField name="item" optype="categorical" dataType="string"/>
  </DataDictionary>
"""
# JPMML refuses a model that has no outputs.
_MODEL_START = """  <AssociationModel {attributes}>
    <Extension name="summary" value={summary}/>
    <MiningSchema>
      <MiningField name="transaction" usageType="group"/>
      <MiningField name="item" usageType="active"/>
    </MiningSchema>
    <Output>
      <OutputField name="recommendation" feature="consequent" dataType="string" {best}/>
      <OutputField name="confidence" feature="confidence" dataType="double" {best}/>
    </Output>
"""


def pmml_pieces(snapshots: Sequence[SnapshotData]) -> Iterator[bytes]:
    """Return a document in pieces, with a model for each snapshot that is named for its group.

    Raises `InputError`, before any piece is made, if PMML can't hold one of the snapshots.
    """
    start = _DOCUMENT_START.format(version=version("ruletide")).encode()
    return chain([start], *map(_model_pieces, snapshots), [b"</PMML>\n"])


def _model_pieces(snapshot: SnapshotData) -> Iterator[bytes]:
    """Return an `AssociationModel`, with only the items and itemsets that its table mentions."""
    if snapshot.error:
        raise InputError("there are no rules to write as PMML: " + snapshot.marked(snapshot.error))
    table, rules, (labels, trie) = snapshot.table, snapshot.rules, snapshot.table.sets
    if isinstance(table, ItemsetList):
        nodes = table.nodes
    else:
        nodes = np.union1d(rules.nodes.antecedent, rules.nodes.consequent)
    used = np.flatnonzero(np.bincount(trie.rows(nodes).values))
    items, _ = of_one_type([labels[at] for at in used.tolist()])
    attributes = {"modelName": snapshot.group} if snapshot.group else {}
    attributes |= {
        "functionName": "associationRules",
        "numberOfTransactions": str(snapshot.n_baskets),
        "minimumSupport": str(min(1, snapshot.min_count / max(1, snapshot.n_baskets))),
        "minimumConfidence": str(snapshot.min_confidence or 0),
        "numberOfItems": str(len(items)),
        "numberOfItemsets": str(len(nodes)),
        "numberOfRules": str(len(rules)),
    }
    text = _MODEL_START.format(
        attributes=" ".join(f"{name}={_quoted(value)}" for name, value in attributes.items()),
        summary=_quoted(snapshot.summary),
        best='algorithm="exclusiveRecommendation" rankBasis="confidence"',
    )
    text += "".join(
        f'    <Item id="{id}" value={_quoted(str(item))}/>\n' for id, item in enumerate(items, 1)
    )
    return chain(
        # In ASCII the document is right however a caller encodes it.
        [text.encode("ascii", "xmlcharrefreplace")],
        _itemset_pieces(snapshot, nodes, used),
        _rule_pieces(rules, positions_of(nodes, len(trie)) + 1),
        [b"  </AssociationModel>\n"],
    )


def _itemset_pieces(snapshot: SnapshotData, nodes: Indices, used: Indices) -> Iterator[bytes]:
    """Yield an `Itemset` for each trie node. Its id, like an item's, is its position from 1."""
    labels, trie = snapshot.table.sets
    item_positions = positions_of(used, len(labels))
    references = Cells.of([b' <ItemRef itemRef="%d"/>' % (at + 1) for at in range(len(used))])
    for start in range(0, len(nodes), tuning.export_chunk_rows):
        chunk = nodes[start : start + tuning.export_chunk_rows]
        rows = trie.rows(chunk).renumber(item_positions)
        columns = [
            (b'    <Itemset id="', _numbers(np.arange(len(chunk)) + start + 1)),
            (b'" support="', _numbers(trie.count[chunk] / snapshot.n_baskets)),
            (b'" numberOfItems="', _numbers(rows.lengths)),
            (b'">', item_cells(rows, references)),
        ]
        yield join_rows(columns, b"</Itemset>\n")


def _rule_pieces(rules: RuleList, itemset_ids: Indices) -> Iterator[bytes]:
    """Yield an `AssociationRule` for each rule. `itemset_ids` has an id for each trie node."""
    columns: dict[bytes, NDArray[Any]] = {
        b'    <AssociationRule antecedent="': itemset_ids[rules.nodes.antecedent],
        b'" consequent="': itemset_ids[rules.nodes.consequent],
    }
    extensions = {b'"><Extension name="count" value="': rules.column("count")}
    for name, values in rules.metrics.items():
        if name in _RULE_ATTRIBUTES:
            columns[f'" {_RULE_ATTRIBUTES[name]}="'.encode()] = values
        else:
            prefix = f'"/><Extension name={_quoted(name)} value="'
            extensions[prefix.encode("ascii", "xmlcharrefreplace")] = values
    columns |= extensions
    for rows in rules.chunks():
        cells = [(prefix, _numbers(values[rows])) for prefix, values in columns.items()]
        yield join_rows(cells, b'"/></AssociationRule>\n')


def _numbers(values: NDArray[Any]) -> Cells:
    """Return numbers in full precision, with XML Schema's words for those that are not finite."""
    text = json_array(values)
    return Cells.split(text.replace(b'"', b"").replace(b"inf", b"INF").replace(b"null", b"NaN"))


def _quoted(text: str) -> str:
    """Return an attribute's value in quotes. Raises `InputError` if XML can't hold it."""
    if found := _NOT_IN_XML.search(text):
        template = "PMML can't hold the name {!r}, since XML forbids the character U+{:04X}; "
        template += "leave it out with {exclude}, or export JSON or CSV"
        raise InputError(OptionText(template, text, ord(found[0])))
    return quoteattr(text)
