# OroCommerce with one queue, delaying with the plugin, which Oro itself needs.
config:
  rabbitmq-topology:broker:
    protect: false
    delayedMessagePlugin: { enabled: true }
  rabbitmq-topology:topologies:
    oro:
      protect: false
      exchanges:
        oro.default:
          type: fanout
          redelivery:
            plugin: true
            limit: 5
            countHeader: oro-redeliver-count
            # Oro sends its ordinary delayed messages the same way, with no count.
            uncounted: true
            # For messages that are already past the limit and its window:
            # extraCounts: [154]
            names: { control: oro.redelivery.control }
            unprocessed: { name: oro.unprocessed, type: classic, maxPriority: 4 }
      queues:
        oro.default:
          type: classic
          maxPriority: 4
          # Oro rejects each message that it has republished, so parking would collect a copy of every retry.
          parking: { enabled: false }
          bindings: [{ exchange: oro.default }]
