"""Money and customers over HTTP."""

from ruletide import Event, Miner


def test_rules_can_be_sorted_and_filtered_by_them_and_name_no_customer(start):
    sales = [Event(["a", "b"], amounts=[1, 2.5], customer=f"card {n % 2}") for n in range(5)]
    answer = start(Miner(), sales).get("/snapshot?sort_by=consequent_amount&where=customers%3E1")
    found = [(rule["consequent_amount"], rule["customers"]) for rule in answer.json["rules"]]
    assert found == [(12.5, 2), (5, 2)]
    assert "card" not in answer.text


def test_money_without_amounts_is_the_askers_mistake(start):
    answer = start(Miner(), [["a", "b"]] * 5).get("/snapshot?sort_by=amount")
    assert answer.status == 400
    assert "needs money" in answer.text
