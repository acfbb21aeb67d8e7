# A direct exchange whose alternate exchange is set by argument, and copies what it catches to two queues.
config:
  rabbitmq-topology:broker: { protect: false }
  rabbitmq-topology:topologies:
    lost-and-found:
      protect: false
      exchanges:
        main-exchange:
          type: direct
          unroutable:
            by: argument
            exchange: alternate-exchange
            queues:
              - name: unroutable-to-log
              - name: unroutable-to-keep
      queues:
        main-queue:
          bindings: [{ exchange: main-exchange, key: "" }]
