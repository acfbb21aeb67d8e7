# yaml-language-server: $schema=stack.schema.json
config:
  # RabbitMQ in Docker, on loopback, as guest/guest.
  rabbitmq-topology:broker:
    protect: false
  rabbitmq-topology:extends: topologies.yaml
  rabbitmq-topology:topologies:
    shop:
      forceDestroy: true
      queues:
        billing:
          retry:
            delays: [500ms, 1s, 2s]
