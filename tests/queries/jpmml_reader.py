"""Has JPMML validate and load a PMML file, and prints its rules and its scores of stdin's carts.

It is a process of its own, since a Java machine can't be unloaded and takes over signals.
"""

import json
import sys

import jpmml_evaluator
from jpype import JClass, JPackage

java, path = JPackage("java"), sys.argv[1]
evaluator = jpmml_evaluator.make_evaluator(path).javaEvaluator
validator = JClass("org.jpmml.model.JAXBUtil").getSchema().newValidator()
validator.validate(JClass("javax.xml.transform.stream.StreamSource")(java.io.File(path)))

model = evaluator.getModel()
items = {str(item.getId()): str(item.getValue()) for item in model.getItems()}
sides = {
    str(itemset.getId()): [items[str(each.getItemRef())] for each in itemset.getItemRefs()]
    for itemset in model.getItemsets()
}


def described(rule):
    numbers = rule.getSupport(), rule.getConfidence(), rule.getLift(), rule.getAffinity()
    return sides[str(rule.getAntecedent())], sides[str(rule.getConsequent())], *map(float, numbers)


def scored(cart):
    results = evaluator.evaluate(java.util.HashMap({"item": java.util.ArrayList(cart)}))
    offer, confidence = results.get("recommendation"), results.get("confidence")
    return (None, None) if offer is None else (list(map(str, offer)), float(confidence))


rules = list(map(described, model.getAssociationRules()))
json.dump([rules, list(map(scored, json.load(sys.stdin)))], sys.stdout)
