import type * as Docker from "@pulumi/docker";
import * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import { BROKER_IMAGE, type BrokerPlan, planBroker } from "../model/declaration/broker";
import type { BrokerDeclaration } from "../model/declaration/broker-arguments";
import {
  ADVANCED_CONFIG,
  BROKER_ADDRESS,
  BROKER_PORTS,
  configFile,
  enabledPluginsFile,
  GUEST,
} from "../model/declaration/broker-settings";
import { DEFAULT_VHOST } from "../model/rabbitmq/definitions";
import { quote } from "../model/util/text";
import { localPlugin, PLUGIN_FILE, releasedPlugin } from "./internal/delayed-plugin";
import { plainOr } from "./internal/inputs";
import { logicalName } from "./internal/logical-names";
import { typeToken } from "./internal/prepare";
import { reportingProblems } from "./internal/refusal";

export interface BrokerArgs extends BrokerDeclaration {
  /** An official image with management. Changing it keeps the data. Default: `rabbitmq:4.2.8-management`. */
  image?: pulumi.Input<string>;
  /** The administrator. Changing it adds a user, and leaves the old one. Default: `guest`. */
  username?: pulumi.Input<string>;
  /** The administrator's password, kept as a secret. Default: `guest`, on loopback only. */
  password?: pulumi.Input<string>;
}

/** A broker's resources. Docker's are typed loosely, so that this package's types do not need its SDK. */
export interface BrokerResources {
  image: pulumi.CustomResource;
  volume: pulumi.CustomResource;
  container: pulumi.CustomResource;
  provider: rabbitmq.Provider;
}

const USERS_FILE = "/etc/rabbitmq/users.json";
const resourcesByBroker = new WeakMap<Broker, BrokerResources>();

/** RabbitMQ in Docker, with management, Prometheus and shovel, and data that outlives the container. */
export class Broker extends pulumi.ComponentResource {
  /** The management API and UI. */
  readonly endpoint: pulumi.Output<string>;
  /** The AMQP address, with no credentials. */
  readonly amqpAddress: pulumi.Output<string>;
  /** The Prometheus metrics. */
  readonly metricsUrl: pulumi.Output<string>;
  /** The administrator. */
  readonly username: pulumi.Output<string>;
  /** The administrator's password, as a secret. */
  readonly password: pulumi.Output<string>;
  /** The container's name. */
  readonly containerName: pulumi.Output<string>;

  constructor(name: string, args: BrokerArgs = {}, opts?: pulumi.ComponentResourceOptions) {
    const inputs = {
      image: plainOr(args.image, "later"),
      username: plainOr(args.username, "later"),
      password: plainOr(args.password, "later"),
    };
    const plan = reportingProblems(quote(name), () => planBroker({ ...args, ...inputs }));
    const docker = loadDocker();
    // No arguments go to `super`, which would store the password in the state.
    super(typeToken("Broker"), name, {}, opts);

    this.username = pulumi.output(args.username ?? GUEST);
    this.password = pulumi.secret(args.password ?? GUEST);
    const image = new docker.RemoteImage(
      logicalName(name, "image"),
      { name: args.image ?? BROKER_IMAGE, keepLocally: true },
      { parent: this },
    );
    const volume = new docker.Volume(
      logicalName(name, "data"),
      { name: dockerName(name) },
      { parent: this, protect: plan.protect ?? true },
    );
    const container = new docker.Container(
      logicalName(name, "container"),
      {
        ...containerSettings(plan),
        name: volume.name,
        image: image.imageId,
        uploads: uploads(plan, this.username, this.password),
        volumes: [{ volumeName: volume.name, containerPath: "/var/lib/rabbitmq" }],
      },
      {
        parent: this,
        deleteBeforeReplace: true,
        replaceOnChanges: ["healthcheck"],
        additionalSecretOutputs: ["uploads"],
      },
    );

    const host = plan.address === "0.0.0.0" ? BROKER_ADDRESS : plan.address;
    // Unknown until the container is healthy, so that nothing calls the broker before then.
    const at = (scheme: string, port: number, path = "") =>
      container.id.apply(() => `${scheme}://${host}:${port}${path}`);
    this.endpoint = at("http", plan.ports.management);
    this.amqpAddress = at("amqp", plan.ports.amqp);
    this.metricsUrl = at("http", plan.ports.prometheus, "/metrics");
    this.containerName = container.name;

    const { endpoint, username, password } = this;
    const provider = new rabbitmq.Provider(
      logicalName(name, "provider"),
      { endpoint, username, password },
      { parent: this },
    );
    resourcesByBroker.set(this, { image, volume, container, provider });
    this.registerOutputs({ endpoint });
  }

  get resources(): BrokerResources {
    return resourcesByBroker.get(this)!;
  }

  /** The provider to give topologies on this broker. */
  get provider(): rabbitmq.Provider {
    return this.resources.provider;
  }
}

/** Loaded only here, so that those who use no Broker need no Docker SDK. */
function loadDocker(): typeof Docker {
  try {
    require.resolve("@pulumi/docker");
  } catch {
    throw new pulumi.RunError("Broker needs the Docker SDK. Run: npm install @pulumi/docker");
  }
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  return require("@pulumi/docker") as typeof Docker;
}

/** Fixed, so that a broker whose state was lost finds its data again. */
function dockerName(name: string): string {
  return [pulumi.getProject(), pulumi.getStack(), name].join("-").replace(/[^\w.-]/g, "_");
}

function containerSettings({ address, ports }: BrokerPlan): Omit<Docker.ContainerArgs, "image"> {
  const listening = [BROKER_PORTS.amqp, BROKER_PORTS.management].map((port) => `: </dev/tcp/127.0.0.1/${port}`);
  return {
    // The node is named after the host, and its data folder after the node.
    hostname: "rabbitmq",
    restart: "unless-stopped",
    destroyGraceSeconds: 30,
    // In the order that Docker reads them back.
    ports: (["amqp", "management", "prometheus"] as const).map((port) => ({
      ip: address,
      internal: BROKER_PORTS[port],
      external: ports[port],
    })),
    // RabbitMQ's own tools, run as root, can create the cookie first and crash the boot.
    healthcheck: {
      tests: ["CMD", "bash", "-c", listening.join(" && ")],
      interval: "5s",
      timeout: "5s",
      startPeriod: "2m0s",
      retries: 3,
    },
    wait: true,
    waitTimeout: 180,
  };
}

function uploads(
  { plugins, settings, delayedMessagePlugin: plugin }: BrokerPlan,
  username: pulumi.Output<string>,
  password: pulumi.Output<string>,
): Docker.types.input.ContainerUpload[] {
  // Loaded at every boot, so a new password takes effect; RABBITMQ_DEFAULT_PASS acts on the first boot only.
  const users = pulumi.jsonStringify({
    vhosts: [{ name: DEFAULT_VHOST }],
    users: [{ name: username, password, tags: ["administrator"] }],
    permissions: [{ user: username, vhost: DEFAULT_VHOST, configure: ".*", write: ".*", read: ".*" }],
  });
  const config = {
    "definitions.import_backend": "local_filesystem",
    "definitions.local.path": USERS_FILE,
    ...settings,
  };
  const files: Docker.types.input.ContainerUpload[] = [
    { file: USERS_FILE, content: users },
    { file: "/etc/rabbitmq/conf.d/50-topology.conf", content: configFile(config) },
    { file: "/etc/rabbitmq/advanced.config", content: ADVANCED_CONFIG },
    { file: "/etc/rabbitmq/enabled_plugins", content: enabledPluginsFile(plugins) },
  ];
  if (!plugin?.enabled) return files;
  const bytes = plugin.file === undefined ? releasedPlugin() : localPlugin(plugin.file);
  return [
    ...files,
    {
      file: `/opt/rabbitmq/plugins/${PLUGIN_FILE}`,
      contentBase64: bytes.then((content) => content.toString("base64")),
    },
  ];
}
