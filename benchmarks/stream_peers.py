"""Running the peers, from an environment of their own, on the events that the worker was timed on."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.stream_rig import PARTITIONS, Messages, Throughput, new_producer, publish
from scorer.kafka.embedded import EmbeddedBroker

FOLDER = Path(__file__).parent / "peers"
PEERS = {
    "bytewax": "Bytewax, sliding sum only",
    "pathway": "Pathway, hourly sums only",
    "quixstreams": "Quix Streams, sliding sum only",
    "faust": "idiomatic Faust, sliding sum only",
}


def install(environment: Path) -> Path:
    python = environment.absolute() / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-r", FOLDER / "requirements.txt"], check=True)
    return python


def time_peers(python: Path, peers: list[str], messages: Messages, seconds: float) -> dict[str, Throughput]:
    found = {}
    with EmbeddedBroker(PARTITIONS) as broker, tempfile.TemporaryDirectory() as scratch:
        broker.create_topic("faust-sums-changelog", PARTITIONS)
        publish(new_producer(broker.kafka), broker.kafka, messages)
        for peer in peers:
            arguments = [
                peer,
                broker.address,
                broker.kafka.events,
                *map(str, (PARTITIONS, len(messages), seconds)),
            ]
            done = subprocess.run(
                [python, FOLDER / "sliding_sum.py", *arguments],
                cwd=scratch,
                capture_output=True,
                text=True,
                timeout=2 * seconds + 120,
            )
            if done.returncode:
                raise RuntimeError(f"{peer} failed: {done.stderr[-3000:]}")
            events, wall, cpu = done.stdout.split()[-3:]
            found[PEERS[peer]] = Throughput(int(events), float(wall), float(cpu), 0)
    return found
