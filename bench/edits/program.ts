// The ways in which a program can declare the same topologies.

import type { TopologyConfig } from "../../model/declaration/schema";
import type { Dice } from "./dice";

export const FORMS = ["stack file", "synchronous", "async", "inline", "separate components"] as const;

export interface Program {
  form: (typeof FORMS)[number];
  /** The name of an explicit provider. A stack file has the default one. */
  provider?: string;
  /** That of the user who deploys. */
  password: string;
  /** A plain queue, which a component gives retries. */
  hasPlain: boolean;
}

export const firstProgram = (dice: Dice): Program => ({
  form: dice.pick(FORMS),
  password: "first",
  hasPlain: dice.chance(0.5),
});

/** Changes it in place, and says how. */
export function varyProgram(program: Program, dice: Dice): { kind: string; text: string } {
  const kind = dice.pick(["change the program", "change the program", "change the provider", "change the password"]);
  if (kind === "change the program") program.form = dice.pick(FORMS);
  else if (kind === "change the provider") program.provider = dice.pick([undefined, "one", "two"]);
  else program.password = `secret-${Math.floor(dice.fraction() * 1e6)}`;
  return { kind, text: `${kind}, to ${program.form} with the provider ${program.provider ?? "by default"}` };
}

type Construction = [className: string, name: string, args: object];

/** Each work queue that a topology declares becomes a component of its own. */
function separate(name: string, { queues = {}, ...topology }: TopologyConfig): Construction[] {
  const { vhost, protect, applications = {} } = topology;
  const read = Object.values(applications).flatMap(({ consumesFrom = [] }) => consumesFrom);
  const declared = Object.entries(queues).filter(([, args]) => !args.existing);
  const left = Object.entries(queues).flatMap(([queue, args]) =>
    args.existing ? [[queue, args]] : read.includes(queue) ? [[queue, { existing: true }]] : [],
  );
  return [
    ...declared.map(([queue, args]): Construction => ["WorkQueue", queue, { vhost, protect, ...args }]),
    ["Topology", name, { ...topology, queues: Object.fromEntries(left) as unknown }],
  ];
}

/** An inline program takes the options of `up` as its argument. */
export function sourceOf(program: Program, topologies: Record<string, TopologyConfig>, compiled: string): string {
  const { form, provider, password, hasPlain } = program;
  const vhost = Object.values(topologies)[0]?.vhost;
  const constructions = Object.entries(topologies).flatMap(([name, args]): Construction[] =>
    form === "separate components" ? separate(name, args) : [["Topology", name, args]],
  );
  const pause = form === "async" ? "await new Promise((resolve) => setTimeout(resolve, 700));\n" : "";
  const components = constructions.map(
    ([type, name, args]) => `new ours.${type}("${name}", ${JSON.stringify(args)}, { provider });\n`,
  );
  const settings = `{ endpoint: process.env.RABBITMQ_ENDPOINT, username: process.env.RABBITMQ_USERNAME, password: pulumi.secret("${password}") }`;
  const plain = `const beside = new rabbitmq.Queue("beside", { name: "beside", vhost: "${vhost}", settings: { durable: true } });
    new ours.WorkQueue("beside", { vhost: "${vhost}", existing: true, protect: false, retry: { delays: ["1s"] } }, { dependsOn: beside });`;
  const body = `const provider = ${provider && form !== "stack file" ? `new rabbitmq.Provider("${provider}", ${settings})` : "undefined"};
    ${form === "stack file" ? "ours.declareStack();" : components.join(pause)}
    ${hasPlain ? plain : ""}`;
  const inline = `const { preview, ...options } = JSON.parse(process.argv[2]);
    const program = async () => { ${body} };
    pulumi.automation.LocalWorkspace.selectStack({ stackName: "bench", projectName: "bench", program }, { workDir: __dirname })
      .then(async (stack) => (preview && (await stack.preview({ color: "never" })), stack.up({ color: "never", ...options })))
      .then(({ stdout }) => console.log(stdout), (error) => (console.log(error.message), (process.exitCode = 1)));`;
  return `const pulumi = require("@pulumi/pulumi"), rabbitmq = require("@pulumi/rabbitmq"), ours = require(${JSON.stringify(compiled)});
    ${form === "inline" ? inline : form === "async" ? `(async () => { ${body} })();` : body}`;
}
