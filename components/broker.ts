import type * as Docker from "@pulumi/docker";
import * as pulumi from "@pulumi/pulumi";
import * as rabbitmq from "@pulumi/rabbitmq";
import { BrokerError } from "../client/management";
import { type BrokerPlan, planBroker, versionOfImage } from "../model/declaration/broker";
import type { BrokerDeclaration } from "../model/declaration/broker-arguments";
import { brokerFiles, CONFIG_FOLDER, START_SCRIPT } from "../model/declaration/broker-files";
import { BROKER_ADDRESS, BROKER_PORTS, GUEST } from "../model/declaration/broker-settings";
import { quote } from "../model/util/text";
import { type BrokerRecord, deployedBroker, reviewUpgrade } from "./internal/broker-upgrade";
import { localPlugin, PLUGIN_FILE, releasedPlugin } from "./internal/delayed-plugin";
import { canUseUsualSocket, contextHost } from "./internal/docker-context";
import { known, plainOr } from "./internal/inputs";
import { typeToken } from "../model/change/state";
import { logicalName } from "../model/change/logical-names";
import { isUnderMocks } from "./internal/mocks";
import { refusal, refusalFor, reportingProblems } from "./internal/refusal";
import { brokerScopeOf } from "./internal/scope";
import { stackState } from "./internal/stack-state";

export interface BrokerArgs extends BrokerDeclaration {
  /** An official image with management. Changing it keeps the data; one that cannot open the data is refused. Default: `rabbitmq:4.3.6-management`, or `rabbitmq:4.2.8-management` with the delayed-message plugin. */
  image?: pulumi.Input<string>;
  /** The administrator. Changing it deletes the former one. Default: `guest`. */
  username?: pulumi.Input<string>;
  /** The administrator's password, kept as a secret. Default: `guest`, which is allowed on loopback only. */
  password?: pulumi.Input<string>;
}

/** A broker's resources. Docker's are typed loosely, so that this package's types do not need its SDK. */
export interface BrokerResources {
  image: pulumi.CustomResource;
  volume: pulumi.CustomResource;
  container: pulumi.CustomResource;
  provider: rabbitmq.Provider;
}

/** Stands for an input that is not known yet. */
const LATER = "later";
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
      image: plainOr(args.image, LATER),
      username: plainOr(args.username, LATER),
      password: plainOr(args.password, LATER),
    };
    const plan = reportingProblems(quote(name), () => planBroker({ ...args, ...inputs }));
    const docker = loadDocker();
    // No arguments go to `super`, which would store the password in the state.
    super(typeToken("Broker"), name, {}, opts);

    this.username = pulumi.output(args.username ?? GUEST);
    this.password = pulumi.secret(args.password ?? GUEST);
    const engine = findEngine(this);
    const inDocker = {
      parent: this,
      provider: engine?.host ? new docker.Provider(logicalName(name, "docker"), engine, { parent: this }) : undefined,
      // So that a refused run changes nothing.
      dependsOn: clearChange(this, name, args, engine).then(() => []),
    };
    const image = new docker.RemoteImage(
      logicalName(name, "image"),
      { name: args.image ?? plan.image, keepLocally: true },
      inDocker,
    );
    const volume = new docker.Volume(
      logicalName(name, "data"),
      { name: dockerName(name) },
      { ...inDocker, protect: plan.protect ?? true },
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
        ...inDocker,
        deleteBeforeReplace: true,
        replaceOnChanges: ["healthcheck"],
        additionalSecretOutputs: ["uploads"],
      },
    );

    const address = plan.address === "0.0.0.0" ? BROKER_ADDRESS : plan.address;
    // Unknown until the container is healthy, so that nothing calls the broker before then.
    const at = (scheme: string, port: number, path = "") =>
      container.id.apply(() => `${scheme}://${address}:${port}${path}`);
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
    brokerScopeOf(provider).release = versionOfImage(plan.image);
    resourcesByBroker.set(this, { image, volume, container, provider });
    const record: Record<keyof BrokerRecord, unknown> = {
      image: container.id.apply(() => image.name),
      hasPlugin: plan.delayedMessagePlugin?.enabled ?? false,
      contextHost: engine?.host,
    };
    this.registerOutputs({ endpoint, ...record });
  }

  get resources(): BrokerResources {
    return resourcesByBroker.get(this)!;
  }

  /** The provider to give topologies on this broker. */
  get provider(): rabbitmq.Provider {
    return this.resources.provider;
  }
}

/** A Docker engine that the user did not name. With no host it is the provider's own default. */
type FoundEngine = Pick<Docker.ProviderArgs, "registryAuth"> & { host?: string };

function findEngine(broker: Broker): FoundEngine | undefined {
  const config = new pulumi.Config("docker");
  const isNamed = process.env.DOCKER_HOST || config.get("host") || broker.getProvider("docker:index/volume:Volume");
  if (isNamed || isUnderMocks()) return undefined;
  // The context comes last, or a broker that was deployed through the usual socket would move to another engine.
  if (canUseUsualSocket()) return {};
  return { host: contextHost(config.get("context")), registryAuth: config.getSecretObject("registryAuth") };
}

/** Judges what the constructor could not: inputs that came as outputs, and the change from what is deployed. */
async function clearChange(broker: Broker, name: string, args: BrokerArgs, found?: FoundEngine): Promise<void> {
  const valueOf = async (input?: pulumi.Input<string>) =>
    input === undefined ? undefined : ((await known(input)) ?? (pulumi.runtime.isDryRun() ? LATER : undefined));
  const [state = [], image, username, password] = await Promise.all([
    stackState(),
    valueOf(args.image),
    valueOf(args.username),
    valueOf(args.password),
  ]);
  try {
    const plan = planBroker({ ...args, image, username, password });
    const deployed = deployedBroker(state, name);
    if (deployed === undefined) return;
    if (found && deployed.contextHost && deployed.contextHost !== found.host) {
      throw refusal(
        `${quote(name)} has its data in the Docker engine at ${deployed.contextHost}, and this run would use another. ` +
          `Name the engine: pulumi config set docker:host ${deployed.contextHost}`,
      );
    }
    if (image === LATER) return;
    const { warnings, prepare } = await reviewUpgrade(deployed, plan);
    for (const warning of warnings) await pulumi.log.warn(warning, broker);
    if (!pulumi.runtime.isDryRun()) await prepare?.();
  } catch (error) {
    if (error instanceof BrokerError) throw refusal(`${quote(name)} is left as it is. ${error.message}`);
    throw refusalFor(quote(name), error);
  }
}

/** Loaded only here, so that those who use no Broker need no Docker SDK. */
function loadDocker(): typeof Docker {
  try {
    require.resolve("@pulumi/docker");
  } catch {
    throw refusal("Broker needs the Docker SDK. Run: npm install @pulumi/docker");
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
    command: ["bash", `${CONFIG_FOLDER}/${START_SCRIPT}`, "docker-entrypoint.sh", "rabbitmq-server"],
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
      startPeriod: "4m0s",
      retries: 3,
    },
    wait: true,
    waitTimeout: 300,
  };
}

function uploads(
  plan: BrokerPlan,
  username: pulumi.Output<string>,
  password: pulumi.Output<string>,
): pulumi.Output<Docker.types.input.ContainerUpload[]> {
  return pulumi.all([username, password, pluginUpload(plan)]).apply(([username, password, plugin]) => [
    ...Object.entries(brokerFiles(plan, { username, password })).map(([file, content]) => ({
      file: `${CONFIG_FOLDER}/${file}`,
      content,
    })),
    ...plugin,
  ]);
}

async function pluginUpload({ delayedMessagePlugin: plugin }: BrokerPlan) {
  if (!plugin?.enabled) return [];
  const bytes = await (plugin.file === undefined ? releasedPlugin() : localPlugin(plugin.file));
  return [{ file: `/opt/rabbitmq/plugins/${PLUGIN_FILE}`, contentBase64: bytes.toString("base64") }];
}
