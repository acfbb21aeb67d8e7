// A real Prometheus on loopback, which scrapes a broker as docs/monitoring.md says to.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { findPrometheus } from "../../dev/find-prometheus";
import { freePort } from "../../dev/system";
import { DETAILED_METRICS } from "../../model/monitoring/alert-rules";
import { seriesOf } from "../../model/rabbitmq/capabilities";
import { atExit, scratchFolder, waitFor } from "./broker";
import { execute, start } from "./process";

/** Checks the rules with promtool, then evaluates them. */
export async function startPrometheus(broker, rules: string) {
  const [bin, cwd, port] = [await findPrometheus(), scratchFolder(), await freePort()];
  writeFileSync(join(cwd, "rules.yml"), rules);
  const checked = await execute(join(bin, "promtool"), ["check", "rules", "rules.yml"], { cwd });
  assert.equal(checked.status, 0, checked.output);
  assert.doesNotMatch(checked.output, /duplicate/);

  const static_configs = [{ targets: [`127.0.0.1:${broker.ports.prometheus}`] }];
  const family = new URLSearchParams(DETAILED_METRICS.split("?")[1]).getAll("family");
  if (seriesOf(broker.version) === "3.13") family.push("channel_exchange_metrics", "channel_queue_metrics");
  const config = {
    global: { scrape_interval: "1s", evaluation_interval: "1s" },
    rule_files: ["rules.yml"],
    scrape_configs: [
      { job_name: "rabbitmq", static_configs },
      { job_name: "rabbitmq-queues", metrics_path: "/metrics/detailed", params: { family }, static_configs },
    ],
  };
  writeFileSync(join(cwd, "prometheus.yml"), stringify(config));
  const flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", `--web.listen-address=127.0.0.1:${port}`];
  const { child, done } = start(join(bin, "prometheus"), flags, { cwd });
  const stop = () => (child.kill("SIGKILL"), done);
  atExit(stop);

  const ask = async (path: string) => (await (await fetch(`http://127.0.0.1:${port}/api/v1/${path}`)).json()).data;
  const query = async (expression: string) => (await ask(`query?${new URLSearchParams({ query: expression })}`)).result;
  await waitFor("Prometheus to scrape", async () => (await query("up == 1").catch(() => [])).length === 2);
  const firing = async () => (await ask("alerts")).alerts.filter(({ state }) => state === "firing");
  const evaluations = async () => {
    const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    return Number(/^prometheus_rule_group_iterations_total\S*\{.*\} (\d+)/m.exec(metrics)?.[1] ?? 0);
  };
  return { firing, query, evaluations, stop };
}
