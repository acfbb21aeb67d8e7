# An exchange that exists and is taking traffic gains a safety net, by policy. It is never declared or deleted.
config:
  rabbitmq-topology:broker: { protect: false }
  rabbitmq-topology:topologies:
    collector:
      vhost: collector
      forceDestroy: true
      unroutable: { name: unroutable }
      exchanges:
        collector: { existing: true }
