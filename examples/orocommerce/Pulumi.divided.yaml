# Work divided among queues by key. For the plugin form, write `plugin: true` in place of `delays`.
config:
  rabbitmq-topology:broker: { protect: false }
  rabbitmq-topology:topologies:
    oro:
      protect: false
      exchanges:
        oro.default:
          type: topic
          # The live route for all other work. It gets an alternate exchange in turn.
          unroutable: { exchange: oro.alternate }
          redelivery:
            delays: [10s]
            limit: 5
            countHeader: oro-redeliver-count
            # Oro sends its ordinary delayed messages the same way, with no count.
            uncounted: true
            names: { control: oro.redelivery.control }
            unprocessed: { name: oro.unprocessed, type: classic, maxPriority: 4 }
        oro.alternate: { type: fanout }
      queues:
        oro.default:
          type: classic
          maxPriority: 4
          parking: { enabled: false }
          bindings: [{ exchange: oro.alternate }]
        oro.search:
          type: classic
          maxPriority: 4
          parking: { enabled: false }
          bindings: [{ exchange: oro.default, keys: ["oro.search.#", "oro.website.search.#"] }]
