# One policy catches for every exchange whose name starts with primary_, whoever declares it, and whenever.
config:
  rabbitmq-topology:broker: { protect: false }
  rabbitmq-topology:topologies:
    catch-all:
      protect: false
      unroutable:
        name: alt_exchange
        queues: [{ name: alt_queue }]
        prefix: primary_
      exchanges:
        primary_orders: { type: topic }
        primary_mail: { type: direct }
