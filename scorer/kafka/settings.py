"""Where the broker is, how to sign in to it, and what the topics are called."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scorer.errors import UnusableInput
from scorer.runtime.secrets import read_secret

if TYPE_CHECKING:
    import ssl

DEFAULT_PREFIX = "msofa"
DEFAULT_PARTITIONS = 12
DEFAULT_TRAINING_DAYS = 3 * 365
TIMEOUT_SECONDS = 30  # for a read or a write
MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")

_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?", re.ASCII)
_SWITCH = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}


class BrokerError(UnusableInput):
    """The broker cannot be reached, refuses us, or has lost records."""


@dataclass(frozen=True)
class Security:
    """The TLS and SASL settings."""

    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password: str | None = field(default=None, repr=False)
    mechanism: str = MECHANISMS[0]
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls) -> "Security":
        """From the `MSOFA_KAFKA_*` variables. A certificate or a user name turns TLS on by default."""
        ca_file, cert_file, key_file = (_file(f"MSOFA_KAFKA_{name}_FILE") for name in ("CA", "CERT", "KEY"))
        username, password = os.environ.get("MSOFA_KAFKA_USERNAME"), read_secret("MSOFA_KAFKA_PASSWORD")
        mechanism = os.environ.get("MSOFA_KAFKA_SASL_MECHANISM", "").upper()
        switch = os.environ.get("MSOFA_KAFKA_TLS", "").lower()
        if switch and switch not in _SWITCH:
            raise UnusableInput(f"MSOFA_KAFKA_TLS is on or off, not {switch!r}")
        if mechanism and mechanism not in MECHANISMS:
            raise UnusableInput(f"MSOFA_KAFKA_SASL_MECHANISM is one of {', '.join(MECHANISMS)}")
        if (mechanism or username or password) and not (username and password):
            raise UnusableInput("SASL needs both MSOFA_KAFKA_USERNAME and MSOFA_KAFKA_PASSWORD")
        if bool(cert_file) != bool(key_file):
            raise UnusableInput("mutual TLS needs both MSOFA_KAFKA_CERT_FILE and MSOFA_KAFKA_KEY_FILE")
        tls = _SWITCH.get(switch, bool(ca_file or cert_file or username))
        if not tls and (ca_file or cert_file):
            raise UnusableInput("MSOFA_KAFKA_TLS is off, but certificates are set")
        key_password = read_secret("MSOFA_KAFKA_KEY_PASSWORD")
        return cls(
            tls, ca_file, cert_file, key_file, key_password, mechanism or MECHANISMS[0], username, password
        )

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.username else "") + ("SSL" if self.tls else "PLAINTEXT")

    def for_aiokafka(self) -> dict[str, Any]:
        """The arguments of any aiokafka client. Faust's translation falls back to plain text in silence."""
        settings: dict[str, Any] = {"security_protocol": self.protocol, "ssl_context": self._ssl_context()}
        if self.username:
            settings["sasl_mechanism"] = self.mechanism
            settings["sasl_plain_username"], settings["sasl_plain_password"] = self.username, self.password
        return settings

    def _ssl_context(self) -> "ssl.SSLContext | None":
        if not self.tls:
            return None
        import ssl  # not needed for --help

        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, self.key_password or "")
        except OSError as error:
            raise BrokerError(f"the Kafka TLS files are unusable: {error}") from None
        return context


def _file(variable: str) -> str | None:
    path = os.environ.get(variable)
    if path and not Path(path).is_file():
        raise UnusableInput(f"{variable} names {path}, which is not a file")
    return path or None


class _Prefixed:
    """A name on the broker: the deployment's prefix, a dot and a suffix."""

    def __init__(self, suffix: str) -> None:
        self._suffix = suffix

    def __get__(self, names: "TopicNames | None", owner: type) -> str:
        return f"{names.prefix if names else DEFAULT_PREFIX}.{self._suffix}"


class TopicNames:
    """The names of one deployment's topics."""

    prefix: str = DEFAULT_PREFIX

    events = _Prefixed("events")
    risk = _Prefixed("risk")
    rejects = _Prefixed("rejects")
    coefficients = _Prefixed("coefficients")
    patients = _Prefixed("patients")  # the models' patient lists, which are patient data
    changelog = _Prefixed("changelog")  # the workers' checkpoints
    training = _Prefixed("training")  # the stays that the live refit learns from
    group = _Prefixed("workers")  # the workers' consumer group


@dataclass(frozen=True)
class Kafka(TopicNames):
    """A broker's address, and the names of one deployment's topics on it."""

    address: str  # host:port, or several with commas
    prefix: str = DEFAULT_PREFIX
    security: Security = Security()

    @classmethod
    def from_options(cls, address: str, prefix: str = DEFAULT_PREFIX) -> "Kafka":
        servers = []
        for server in address.removeprefix("kafka://").split(","):
            match = _ADDRESS.fullmatch(server.strip())
            if not match or not 0 < int(match[2] or 9092) < 65536:
                # Not echoed, since a mistaken URL may hold a password.
                raise UnusableInput("--broker takes host:port, or several with commas between them")
            servers.append(f"{match[1]}:{match[2] or 9092}")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", prefix):
            raise UnusableInput("--prefix takes up to 200 letters, digits, dots, dashes and underscores")
        return cls(",".join(servers), prefix.removesuffix("."), Security.from_environment())
