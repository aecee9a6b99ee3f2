"""A developed model's whole equation, as text from which its risk can be computed by hand."""

from collections.abc import Iterable, Sequence

from coefficients.model.developed import Developed, Network, Points, Regression
from coefficients.reports.page import Block, HtmlTable, Preformatted
from coefficients.reports.wording import label


def _sum(intercept: float, weights: Iterable[float], names: Iterable[str]) -> str:
    terms = (f"{'-' if w < 0 else '+'} {abs(w):.6g} * {name}" for w, name in zip(weights, names, strict=True))
    return "\n    ".join([f"{intercept:.6g}", *terms])


def _network(model: Developed, network: Network, names: Sequence[str]) -> list[str]:
    scaled = {
        f"z{at}": f"asinh(({name} - {variable.typical:.6g}) / {variable.spread:.6g})"
        for at, (name, variable) in enumerate(zip(names, model.given.variables, strict=True), 1)
    }
    hidden = {f"h{at}": f"tanh({_sum(u.bias, u.weights, scaled)})" for at, u in enumerate(network.units, 1)}
    output = _sum(network.intercept, [unit.output for unit in network.units], hidden)
    return [f"{name} = {value}" for name, value in (scaled | hidden | {"log-odds": output}).items()]


def equation_text(model: Developed) -> str | None:
    """None for trees, whose equation is their rules."""
    names = [f"[{label(name, unit=True)}]" for name in model.variables]
    match model.equation:
        case Regression(intercept=at_typical, coefficients=weights):
            intercept = at_typical - float(model.given.each("typical")[:, 0] @ weights)
            lines = [f"log-odds = {_sum(intercept, weights, names)}"]
        case Points(intercept=intercept, per_point=per_point):
            lines = [f"log-odds = {_sum(intercept, [per_point], ['[total points]'])}"]
        case Network() as network:
            lines = _network(model, network, names)
        case _:
            return None
    return "\n".join([*lines, "risk = 1 / (1 + exp(-log-odds))"])


def equation_blocks(model: Developed) -> list[Block]:
    if (text := equation_text(model)) is None:
        return []
    rows = [
        [
            label(v.name, unit=True),
            *(("0: female", "1: male") if v.column == "sex" else (f"{v.low:.6g}", f"{v.high:.6g}")),
            "imputed from the others" if model.given.chain else f"{v.typical:.6g}",
        ]
        for v in model.given.variables
    ]
    caption = "A value beyond a limit counts as that limit. Yes is 1, and no is 0"
    limits = HtmlTable(["Variable", "Lowest", "Highest", "If unknown"], rows, caption, folded=len(rows) > 15)
    return [Preformatted(text), limits] if rows else [Preformatted(text)]
