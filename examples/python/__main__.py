import pulumi
from pulumi_rabbitmq_topology import Topology

shop = Topology(
    "shop",
    exchanges={"orders": {"type": "topic"}},
    queues={
        "billing": {
            "bindings": [{"exchange": "orders", "key": "order.paid"}],
            "retry": {"delays": ["5s", "1m", "10m"]},
            "max_length": 100_000,
        }
    },
    applications={
        "biller": {
            "password": pulumi.Config().require_secret("password"),
            "consumes_from": ["billing"],
        }
    },
)

pulumi.export("parked", shop.queues["billing"].parked_queue)
