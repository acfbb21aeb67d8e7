# yaml-language-server: $schema=../../../stack.schema.json
config:
  rabbitmq-topology:topologies:
    shop:
      exchanges:
        celery: { existing: true }
      queues:
        celery: { existing: true, retry: { delays: [5s, 1m, 10m] } }
      applications:
        biller:
          existing: true
          consumesFrom: [celery]
          declares: [celery]
          # Events, and remote control such as `celery inspect`.
          rights:
            configure: &control [celeryev*, "*.pidbox"]
            write: *control
            read: *control
