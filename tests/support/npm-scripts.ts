// `npm start` and `npm stop`, on a dev stack in a scratch folder.

import assert from "node:assert/strict";
import { join } from "node:path";
import { CHECKOUT } from "../../dev/system";
import { atExit, scratchFolder } from "./broker";
import { execute } from "./process";

export function npmScripts(sharedEnv = {}) {
  const folder = join(scratchFolder(), "dev");
  let running;
  const npm = (args: string[], env = {}) =>
    execute("npm", ["--silent", ...args], {
      cwd: CHECKOUT,
      env: { RABBITMQ_TOPOLOGY_DEV_FOLDER: folder, ...sharedEnv, ...env },
    });

  async function start(env = {}) {
    const { status, stdout, output } = await npm(["start"], env);
    assert.equal(status, 0, output);
    assert.match(stdout, /good +order.paid +consumed from billing\n/);
    assert.match(stdout, /mistyped +order.payed +kept in shop.unroutable\n/);
    assert.match(stdout, /always failing +order.paid +kept in billing.parked, after 4 attempts\n/);
    running = { output, amqp: /AMQP: +(\S+)/.exec(stdout)[1], endpoint: /Management: (\S+)/.exec(stdout)[1] };
    assert.equal((await fetch(running.endpoint)).status, 200);
    return running;
  }
  const started = () => running ?? start({ RABBITMQ_ENDPOINT: "http://127.0.0.1:1" });
  async function stop() {
    running = undefined;
    assert.equal((await npm(["stop"])).status, 0);
  }

  atExit(stop);
  return { folder, npm, start, started, stop };
}
