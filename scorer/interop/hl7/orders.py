"""Which specimen (SPM), control (ORC) and observations (OBX) belong to each order (OBR)."""

from dataclasses import dataclass, field

from scorer.interop.hl7.message import ABSENT, PatientGroup, Segment
from scorer.interop.observations import VESSELS
from scorer.vocabulary.words import Words


@dataclass
class Order:
    request: Segment = field(default_factory=lambda: ABSENT)
    control: Segment = field(default_factory=lambda: ABSENT)
    specimens: list[Segment] = field(default_factory=list)
    observations: list[Segment] = field(default_factory=list)
    of_specimen: list[Segment] = field(default_factory=list)  # the OBX of a specimen that leads its orders

    @property
    def number(self) -> str:
        """The order number and the test's code. A lab may give one number to all tests of a specimen."""
        number = self.request.get(3) or self.control.get(3) or self.request.get(2) or self.control.get(2)
        return number and f"{number} {self.request.get(4)}"

    def collected(self, component: int) -> str:
        """The start (1) or the end (2) of the specimen's collection."""
        return next((time for one in self.specimens if (time := one.get(17, component))), "")


class OrderSpecimen:
    """The qualifiers that an order gives its specimen. `sources` are the OBX segments that name it."""

    def __init__(self, words: Words, order: Order, sources: list[Segment]) -> None:
        self.by_name = words.qualifiers(order.request.get(4, 2))
        self._stated = set[str]()
        # Where blood was taken matters only for its vessel.
        for specimen in order.specimens:
            self._stated |= words.qualifiers(*specimen.words(4))
            self._stated |= words.qualifiers(*specimen.words(5), *specimen.words(8)) & VESSELS
        if source := order.request.raw(15):
            separators = order.request.separators
            kind, *others = (
                one.split(separators.subcomponent) for one in source.split(separators.component, 6)
            )
            self._stated |= words.qualifiers(*kind, *(text for one in others[:2] for text in one))
            self._stated |= words.qualifiers(*(text for one in others[2:] for text in one)) & VESSELS
        self._by_sibling: dict[tuple[str, ...], set[str]] = {}  # by time and sub-id, by time, and of all
        for one in sources:
            for key in ((one.get(14), one.get(4)), (one.get(14),), ()):
                self._by_sibling.setdefault(key, set()).update(words.qualifiers(*one.words(5)))

    def of(self, observation: Segment) -> set[str]:
        """A flowsheet may hold several gases in one order, each beside its own source."""
        if not (siblings := self._by_sibling):
            return self._stated
        time = observation.get(14)
        keys = (time, observation.get(4)), (time,), ("",) if time else ()
        return self._stated.union(*[siblings[key] for key in keys if key in siblings][:1])


def _leads(group: PatientGroup, name: str) -> bool:
    return next((one.name for one in group.segments if one.name in (name, "OBR")), "") == name


def orders_in(group: PatientGroup, kind: str) -> list[Order]:
    """A specimen leads its orders in OUL^R22, R23 and OML^O33, O35, and follows its order in the others.

    Senders mix these up, so the place of the first specimen decides. An ORC follows its OBR only in an OUL.
    """
    specimen_leads, control_follows = _leads(group, "SPM"), kind == "OUL" and not _leads(group, "ORC")
    orders, control, shared = [Order()], ABSENT, Order()
    for segment in group.segments:
        if segment.name == "OBX":
            orders[-1].observations.append(segment)
        elif segment.name == "OBR":
            orders.append(Order(segment, control, shared.specimens.copy(), [], shared.observations))
            control = ABSENT
        elif segment.name == "ORC" and control_follows:
            orders[-1].control = segment
        elif segment.name == "ORC":
            control = segment
        elif segment.name == "SPM" and specimen_leads:
            orders.append(shared := Order(specimens=[segment]))
        elif segment.name == "SPM":
            orders[-1].specimens.append(segment)
    return [order for order in orders if order.observations or order.request.fields]
