// Imports a broker as it stands, deploys the result, and holds it to what `import` promises.

import assert from "node:assert/strict";
import { parse } from "yaml";
import { readDefinitions, readVhostNames } from "../../client/read";
import { Vhost } from "./broker";
import { cli } from "./process";
import { Stack } from "./stack";

/** Publishes one message, and gives the queues whose depth it raised. Exchanges that refuse publishers give none. */
async function reached(vhost: Vhost, queues: string[], { exchange, key, headers }) {
  const depths = () => Promise.all(queues.map((queue) => vhost.depth(queue)));
  const before = await depths();
  await vhost.publish(exchange, key, "probe", { headers });
  const after = await depths();
  return queues.filter((_queue, index) => after[index] > before[index]);
}

async function survey(vhost: Vhost) {
  const { exchanges, queues, bindings } = await readDefinitions(vhost.broker.management, vhost.name);
  const open = exchanges.filter(({ name, internal }) => name !== "" && !internal).map(({ name }) => name);
  // A stream's depth is not immediate.
  const counted = queues.filter(({ type }) => type !== "stream").map(({ name }) => name);
  const used = open.filter((name) => !name.startsWith("amq.") || bindings.some(({ source }) => source === name));
  const probes = [
    ...bindings
      .filter(({ source }) => open.includes(source))
      .map(({ source, routingKey, arguments: headers }) => ({ exchange: source, key: routingKey, headers })),
    ...used.map((exchange) => ({ exchange, key: "no.such.key.at.all", headers: {} })),
  ];
  for (const { name } of queues) await vhost.publish("", name, "already here");
  const routes = [];
  for (const probe of probes) routes.push(await reached(vhost, counted, probe));
  const feedsStream = ({ exchange }) =>
    bindings.some(
      ({ source, destination }) =>
        source === exchange && !counted.includes(destination) && queues.some(({ name }) => name === destination),
    );
  // A queue with a TTL of its own empties by itself.
  const lasting = counted.filter(
    (name) => !queues.some((queue) => queue.name === name && "x-message-ttl" in queue.arguments),
  );
  const depths = await Promise.all(lasting.map((queue) => vhost.depth(queue)));
  return { vhost, counted, lasting, probes, routes, depths, feedsStream, snapshot: await vhost.snapshot() };
}

/** Returns the stack file, and the exchanges that now catch an unknown key. */
export async function assertAdopts(broker) {
  const surveys = [];
  for (const name of await readVhostNames(broker.management)) surveys.push(await survey(new Vhost(broker, name)));

  const { stdout: file, stderr, status } = await cli(["import", broker.endpoint], { env: broker.env });
  assert.equal(status, 0, stderr);
  const stack = (await Stack.create({ broker })).write("Pulumi.test.yaml", file);
  assert.doesNotMatch((await stack.up()).output, /\d+ (deleted|replaced|updated)/);
  await stack.up("--refresh", "--expect-no-changes");

  const topologies = Object.values(parse(file).config["rabbitmq-topology:topologies"]);
  const caught = new Set();
  for (const { vhost, counted, lasting, probes, routes, depths, feedsStream, snapshot } of surveys) {
    const now = await vhost.snapshot();
    for (const kind of Object.keys(snapshot))
      assert.deepEqual(
        snapshot[kind].filter((object) => !now[kind].includes(object)),
        [],
      );
    assert.deepEqual(await Promise.all(lasting.map((queue) => vhost.depth(queue))), depths);

    const net = topologies.find((topology) => topology.vhost === vhost.name).unroutable?.name;
    for (const [index, probe] of probes.entries()) {
      const route = await reached(vhost, [...counted, ...(net ? [net] : [])], probe);
      if (routes[index].length > 0 || feedsStream(probe))
        assert.deepEqual(
          route.filter((queue) => queue !== net || !feedsStream(probe)),
          routes[index],
          JSON.stringify(probe),
        );
      else if (route.length > 0) caught.add(probe.exchange);
      else
        assert.ok(
          file
            .match(/No safety net for:\n(# {5}.*\n)+/g)
            ?.join()
            .includes(JSON.stringify(probe.exchange)),
          `${JSON.stringify(probe)} is neither caught nor listed`,
        );
    }
    await vhost.close();
  }
  return { file, caught: [...caught].sort() };
}
