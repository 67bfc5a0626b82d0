import enum
import json
from dataclasses import dataclass
from datetime import date
from typing import Literal, NotRequired, TypedDict

import belay


def visit(url: str) -> str:
    belay.progress(1, 2, "visiting")
    belay.log("a logged line")
    counter = belay.state() / "visits"
    visits = (counter.read_text() if counter.exists() else "") + "x"
    counter.write_text(visits)
    response = belay.request("POST", url, headers={"Authorization": "mine"}, body="a" * 100_000)
    if not belay.config("greeting"):
        raise belay.ToolError("no greeting", suggestion="set one", retryable=True)
    return f"{belay.config('greeting')} {response.text} {visits}"


class Colour(enum.Enum):
    RED = "r"
    BLUE = "b"


class Note(TypedDict):
    text: str
    author: NotRequired[str]


@dataclass
class Order:
    """An order.

    Attributes:
        due: When it is
            wanted.
    """

    due: date
    size: Literal["small", "extra_large"]
    format: Literal["720p", "1080p"]
    counts: dict[str, list[int]]
    pair: tuple[str, float]
    colour: Colour
    notes: list[Note]
    type: str | None = None


def echo(order: Order, from_: int = 3) -> Order:
    assert order.colour is Colour.RED and order.due.year == 2027 and from_ == 3
    return order


def late() -> str:
    import importlib.metadata
    import importlib.resources

    import inflection

    assert importlib.metadata.version("inflection") == "0.5.1"
    data = importlib.resources.files("helpers").joinpath("data.txt").read_text().strip()
    return f"3 {inflection.pluralize('apple')}, {data}, {chr(0x435).encode('cp1251').hex()}"


def divide(by: int) -> int:
    from helpers import maths

    return maths.divide(by)


def relay(path: str) -> str:
    return json.dumps(belay.tools.files.read_file(path=path), separators=(",", ":"))
