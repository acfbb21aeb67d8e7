# yaml-language-server: $schema=../../../stack.schema.json
config:
  rabbitmq-topology:topologies:
    shop:
      exchanges:
        orders: { existing: true }
      queues:
        billing: { existing: true, retry: { delays: [5s, 1m, 10m] } }
      applications:
        biller:
          existing: true
          consumesFrom: [billing]
          declares: [orders, billing]
