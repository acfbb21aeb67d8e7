"""A Celery worker with its default queue. Run it with: celery -A billing worker"""

import os
from pathlib import Path

from celery import Celery

app = Celery("billing", broker=os.environ["AMQP_URL"])
app.conf.task_acks_late = True  # needed for retry
app.conf.task_acks_on_failure_or_timeout = False  # needed for retry


@app.task
def charge(order):
    print(f"attempt {order['id']}", flush=True)
    if order["product"] not in Path("catalog.txt").read_text().split():
        raise LookupError(f"No price for {order['product']}")
    print(f"charged {order['id']}", flush=True)
