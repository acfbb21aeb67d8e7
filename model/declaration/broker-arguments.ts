// A Broker's arguments, as users write them.

/** The delayed-message plugin, which runs on RabbitMQ 4.2 only. */
export interface DelayedPluginArgs {
  /** Install the plugin. The default image is then 4.2, so a broker that has run 4.3 cannot have it. */
  enabled: boolean;
  /** A local `.ez` file, in place of the 4.2.0 release from GitHub. */
  file?: string;
}

/** The host's ports. Where a default is taken, the broker gets the next free port, and keeps it. */
export interface BrokerPorts {
  /** Default: 5672. */
  amqp?: number;
  /** Default: 15672. */
  management?: number;
  /** Default: 15692. */
  prometheus?: number;
}

export interface BrokerDeclaration {
  /** The host address to listen on. Any but loopback needs a `password` other than `guest`. Default: `127.0.0.1`. */
  address?: string;
  /** The host's ports. */
  ports?: BrokerPorts;
  /** The delayed-message plugin. */
  delayedMessagePlugin?: DelayedPluginArgs;
  /** Further plugins to enable, from those in the image. */
  plugins?: string[];
  /** Further lines of `rabbitmq.conf`, by key. */
  settings?: Record<string, string>;
  /** Refuse to delete the volume that holds the messages. Default: true. */
  protect?: boolean;
}
