"""The small job."""


def total(id: int, address: str, items: list) -> dict:
    amount = 0
    for item in items:
        amount += item["qty"] * item["price"]
    return {"id": id, "total": amount}
