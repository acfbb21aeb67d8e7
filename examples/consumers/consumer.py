"""Usage: AMQP_URL=amqp://user:password@host/vhost python consumer.py <queue>

A failure is only rejected. The broker waits, delivers again, and parks the message after its last attempt.
"""

import json
import os
import sys

import pika


def handle(body):
    """Your work goes here. It can be given the same message twice."""
    order = json.loads(body)
    if not order["amount"] > 0:
        raise ValueError("the amount is not positive")


def on_message(channel, delivery, _properties, content):
    body = content.decode(errors="replace")
    try:
        handle(body)
    except Exception as error:
        print(f"failed {body}: {error}", flush=True)
        channel.basic_reject(delivery.delivery_tag, requeue=False)
    else:
        channel.basic_ack(delivery.delivery_tag)
        print(f"done {body}", flush=True)


def main():
    url = os.environ.get("AMQP_URL")
    if not url or len(sys.argv) != 2:
        print("Set AMQP_URL, and give the name of a queue.", file=sys.stderr)
        sys.exit(2)
    queue = sys.argv[1]

    channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
    # A crash counts against every message that the consumer holds, so it holds few.
    channel.basic_qos(prefetch_count=10)
    # The queue belongs to the stack, so it is not declared here.
    channel.basic_consume(queue, on_message)
    channel.start_consuming()
    sys.exit(f"The broker cancelled the consumer of {queue}.")


if __name__ == "__main__":
    main()
