name: rabbitmq-topology
description: RabbitMQ topologies that keep every message they cannot deliver
runtime: nodejs
# Without this Pulumi runs the package's main, finds no resources, and plans to delete everything.
main: index.ts
