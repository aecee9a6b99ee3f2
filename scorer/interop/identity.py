"""Whose stay it is: looks up what a gateway with `--identify` keeps, in its state file or over HTTP."""

import sqlite3
import urllib.request
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from http.client import HTTPException
from pathlib import Path

import orjson
from pydantic import TypeAdapter, ValidationError

from scorer.errors import UnusableInput
from scorer.interop.messages import Identifier
from scorer.runtime.secrets import read_secret

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Identity:
    """A stay's patient and encounter, as they stand after all updates, merges and moves."""

    record_number: str | None = None
    family_name: str = ""
    given_name: str = ""
    identifiers: tuple[Identifier, ...] = ()  # with their issuers as sent; the record number is the first
    visit_number: str | None = None
    patient_reference: str | None = None  # such as Patient/7, if a FHIR sender has given one
    encounter_reference: str | None = None  # Encounter/9, or Encounter?identifier=system|value

    @property
    def name(self) -> str | None:
        return ", ".join(filter(None, (self.family_name, self.given_name))) or None


# From stay ids to the identities of those that are known. Threads may share one. Raises `LookupFailed`.
IdentityLookup = Callable[[Collection[str]], Mapping[str, Identity]]
IDENTITY = TypeAdapter(Identity)
IDENTITIES = TypeAdapter(dict[str, Identity])
_parsed = lru_cache(8192)(IDENTITY.validate_json)


class LookupFailed(UnusableInput):
    """The identities cannot be read now. That differs from a stay whose patient is not known."""


def read_identities(connection: sqlite3.Connection, stay_ids: Collection[str]) -> dict[str, Identity]:
    query = "select stay, identity from identities where stay in (select value from json_each(?))"
    rows = connection.execute(query, (orjson.dumps(list(stay_ids)).decode(),))
    return {stay_id: _parsed(identity) for stay_id, identity in rows}


def _from_file(path: Path, stay_ids: Collection[str]) -> dict[str, Identity]:
    try:
        uri = f"{path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, timeout=_TIMEOUT_SECONDS, uri=True)) as connection:
            return read_identities(connection, stay_ids)
    except sqlite3.Error as error:
        raise LookupFailed(f"cannot read the identities in {path}: {error}") from None


def _from_gateway(url: str, token: str, stay_ids: Collection[str]) -> dict[str, Identity]:
    try:
        request = urllib.request.Request(f"{url.rstrip('/')}/identities", orjson.dumps(list(stay_ids)))
        request.add_unredirected_header("Authorization", f"Bearer {token}")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # names pass no web proxy
        with direct.open(request, timeout=_TIMEOUT_SECONDS) as response:
            return IDENTITIES.validate_json(response.read())
    except ValidationError:  # whose text quotes the answer
        raise LookupFailed(f"{url} does not answer as a gateway does") from None
    except (OSError, HTTPException, ValueError) as error:
        raise LookupFailed(f"cannot get the identities from {url}: {error}") from None


def identity_lookup(where: Path | str) -> IdentityLookup:
    """`where` is the file with the gateway's state, or the gateway's URL, which needs `MSOFA_TOKEN`."""
    if not (isinstance(where, str) and where.startswith(("http://", "https://"))):
        return partial(_from_file, Path(where))
    if (token := read_secret("MSOFA_TOKEN")) is None:
        raise UnusableInput("a gateway gives identities only for its token: set MSOFA_TOKEN for both")
    return partial(_from_gateway, where, token)
