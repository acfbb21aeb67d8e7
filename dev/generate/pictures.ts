import { diagram } from "../../model/diagram";
import { planTopology } from "../../model/plan";

const bindings = [{ exchange: "orders", key: "order.paid" }];
const chain = (redelivery: object) => ({
  exchanges: {
    jobs: { type: "fanout", unroutable: { enabled: false }, redelivery: { limit: 3, window: 1, ...redelivery } },
  },
  queues: { worker: { bindings: [{ exchange: "jobs" }], parking: { enabled: false } } },
});

/** Each leaves out whatever its pattern does not need. */
const PICTURES = {
  sample: {
    exchanges: { orders: { type: "topic" } },
    queues: { billing: { bindings, retry: { delays: ["5s", "1m", "10m"] } } },
  },
  unroutable: {
    exchanges: { orders: { type: "topic" } },
    queues: { billing: { bindings, parking: { enabled: false } } },
  },
  retry: { queues: { billing: { retry: { delays: ["5s", "1m"] } } } },
  chain: chain({ delays: ["10s", "1m"] }),
  "chain-plugin": chain({ plugin: true }),
};

export async function pictures(): Promise<Record<string, string>> {
  const files: Record<string, string> = {};
  for (const [name, declaration] of Object.entries(PICTURES)) {
    const { definitions } = planTopology("shop", declaration);
    files[`docs/pictures/${name}.svg`] = await diagram([definitions], { format: "svg", expand: name !== "sample" });
  }
  return files;
}
