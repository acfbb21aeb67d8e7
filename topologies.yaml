# What every environment deploys. A stack file names this under `extends`, and holds only what differs.
shop:
  exchanges:
    orders:
      type: topic
  queues:
    billing:
      bindings:
        - exchange: orders
          key: order.paid
      retry:
        delays: [5s, 1m, 10m]
