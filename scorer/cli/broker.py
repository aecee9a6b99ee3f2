"""`msofa broker`"""

import signal
import sys
import time
from contextlib import suppress

from scorer.cli.kafka_options import PartitionsOption, PrefixOption
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka


def broker(partitions: PartitionsOption = 4, prefix: PrefixOption = DEFAULT_PREFIX) -> None:
    """Run the embedded Kafka broker, for trials. Its first line of output is its host:port."""
    from scorer.kafka.embedded import EmbeddedBroker

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    prefix = Kafka.from_options("localhost", prefix).prefix
    with suppress(KeyboardInterrupt), EmbeddedBroker(partitions, prefix) as embedded:
        print(embedded.address, flush=True)
        print("For trials: it keeps about 5 MB a partition, in memory. Ctrl-C stops it.", file=sys.stderr)
        while True:
            time.sleep(1)
