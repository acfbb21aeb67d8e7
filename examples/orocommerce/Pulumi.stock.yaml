# A stock install gains the limit. Its exchanges, its queue and their messages are left as they are.
config:
  rabbitmq-topology:broker:
    protect: false
    delayedMessagePlugin: { enabled: true }
  rabbitmq-topology:topologies:
    oro:
      protect: false
      exchanges:
        oro.default:
          existing: true
          redelivery:
            plugin: true
            existing: true
            limit: 5
            countHeader: oro-redeliver-count
            # Oro sends its ordinary delayed messages the same way, with no count.
            uncounted: true
            names: { control: oro.redelivery.control }
            unprocessed: { name: oro.unprocessed, type: classic, maxPriority: 4 }
