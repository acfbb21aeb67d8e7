# yaml-language-server: $schema=stack.schema.json
# An existing broker, over TLS. Put in your own address and user, then:
#
#   pulumi stack init production
#   pulumi config set --secret rabbitmq:password
#   pulumi up
config:
  # There is no rabbitmq-topology:broker here, so nothing runs in Docker.
  # The management API, with no trailing slash and no /api.
  rabbitmq:endpoint: https://rabbitmq.example.com:15671
  rabbitmq:username: deployer
  # The command above stores the password encrypted, like this:
  # rabbitmq:password:
  #   secure: v1:...
  # For a private CA:
  # rabbitmq:cacertFile: ca.pem
  rabbitmq-topology:extends: topologies.yaml
  rabbitmq-topology:topologies:
    shop:
      vhost: shop
      # The default. A run that would delete or replace a queue fails instead.
      protect: true
