import assert from "node:assert/strict";
import { deployedBroker, reviewUpgrade } from "../../components/internal/broker-upgrade";
import { planBroker, versionOfImage } from "../../model/declaration/broker";
import { changeProblems } from "../../model/declaration/broker-change";
import { brokerFiles } from "../../model/declaration/broker-files";

const image = (version) => `rabbitmq:${version}-management`;
const plugin = { delayedMessagePlugin: { enabled: true } };

describe("a Broker's arguments", () => {
  it("default to 4.3, and to 4.2 only with the plugin", () => {
    assert.match(planBroker({}).image, /^rabbitmq:4\.3\.\d+-management$/);
    assert.equal(planBroker({ delayedMessagePlugin: { enabled: false } }).image, planBroker({}).image);
    assert.match(planBroker(plugin).image, /^rabbitmq:4\.2\.\d+-management$/);
  });

  it("allow the password guest on loopback only, for any user", () => {
    for (const login of [{}, { password: "guest" }, { username: "ops", password: "guest" }]) {
      assert.throws(() => planBroker({ address: "192.0.2.7", ...login }), /address: "192.0.2.7" would open/);
      assert.equal(planBroker({ address: "127.0.0.2", ...login }).address, "127.0.0.2");
    }
    assert.equal(planBroker({ address: "192.0.2.7", password: "its own" }).address, "192.0.2.7");
  });

  it("take a setting's key with a hyphen, and none that would add a line", () => {
    const plan = planBroker({ settings: { "cluster_tags.data-centre": "west" } });
    const config = brokerFiles(plan, { username: "ops", password: "p" })["conf.d/50-topology.conf"];
    assert.equal(config, "cluster_tags.data-centre = west\nloopback_users.guest = true\n");
    assert.throws(() => planBroker({ settings: { "a = 1\nb": "2" } }), /is not a key of rabbitmq.conf/);
  });

  it("give a version only where the image's name states one", () => {
    const versions = {
      "rabbitmq:4.3": "4.3",
      "rabbitmq:3.13.7-management-alpine": "3.13.7",
      "mirror.example:5000/library/rabbitmq:4.2.8@sha256:ab": "4.2.8",
      "rabbitmq:4-management": undefined,
      "rabbitmq@sha256:ab": undefined,
      "example/rabbitmq:1.2.0": undefined,
      "example/our-rabbitmq:4.0": undefined,
    };
    assert.deepEqual(Object.keys(versions).map(versionOfImage), Object.values(versions));
  });
});

describe("a change to a Broker", () => {
  const problems = (version, args, data = {}) =>
    changeProblems({ image: image(version), version, hasPlugin: false, ...data }, planBroker(args))
      .map(({ path, message }) => `${path}: ${message}`)
      .join("\n");

  for (const [from, to, expected] of [
    ["4.2.8", "4.3.6", /^$/],
    ["3.13.7", "4.2.0", /^$/],
    ["4.0.9", "4.1.8", /^$/],
    ["4.3.6", "4.3", /^$/],
    ["4.3", "4.3.6", /^$/],
    ["4.3.6", "4.4.0", /^$/],
    ["4.3.6", "4.2.9", /^image: .* is too old: RabbitMQ 4.3.6 wrote .* "rabbitmq:4.3.6-management" or later\.$/],
    ["4.3.10", "4.3.9", /is too old/],
    ["4.3.0", "4.2", /is too old/],
    ["4.1.8", "4.3.6", /skips a series.* set to "rabbitmq:4.2-management"\.$/],
    ["3.12.14", "4.3.6", /"rabbitmq:3.13-management", then to "rabbitmq:4.2-management"\.$/],
    ["4.2.8", "4.4.0", /set to "rabbitmq:4.3-management"\.$/],
  ]) {
    it(`from ${from} to ${to} is ${expected.test("") ? "allowed" : "refused"}`, () =>
      assert.match(problems(from, { image: image(to) }), expected));
  }

  it("can add the plugin over 4.2, and not over 4.3", () => {
    assert.equal(problems("4.2.8", plugin), "");
    assert.match(problems("4.3.6", plugin), /^delayedMessagePlugin: The plugin needs RabbitMQ 4.2, but RabbitMQ 4.3.6/);
  });

  it("can drop the plugin only on the same series, and when the broker shows no delayed exchange", () => {
    const drop = (args, delayedExchanges) => problems("4.2.8", args, { hasPlugin: true, delayedExchanges });
    const pinned = { image: image("4.2.8") };
    assert.equal(drop(pinned, []), "");
    assert.match(drop({}, []), /First remove the plugin with image set to "rabbitmq:4.2.8-management"/);
    assert.match(drop(pinned, [{ vhost: "oro", name: "later" }]), /wait in "later" in vhost "oro" would be lost/);
    assert.match(drop(pinned, undefined), /The broker does not answer/);
  });

  it("is judged by the state where the broker does not answer, with a warning of what is unchecked", async () => {
    const review = (from, args) =>
      reviewUpgrade({ image: from, pulledImage: from, hasPlugin: false }, planBroker(args));
    await assert.rejects(review(image("4.3.6"), { image: image("4.2.8") }), /is too old/);
    assert.match((await review(image("4.2.8"), {})).warnings.join(), /feature flags are not checked/);
    assert.match((await review(image("4.2.8"), { image: "example/broker" })).warnings.join(), /is not checked/);
    assert.deepEqual(await review("example/broker", { image: "example/broker" }), { warnings: [] });
  });
});

describe("a deployed Broker", () => {
  const stored = (type, name, outputs = {}) => ({ type, urn: `urn:pulumi:s::p::${type}::${name}`, outputs });
  const volume = stored("docker:index/volume:Volume", "mq:data");
  const pulled = (version) =>
    stored("docker:index/remoteImage:RemoteImage", "mq:image", { name: image(version), imageId: version });
  const container = (version, ...files) =>
    stored("docker:index/container:Container", "mq:container", {
      image: version,
      uploads: files.map((file) => ({ file })),
    });
  const found = (...state) => {
    const deployed = deployedBroker(state, "mq");
    return deployed && [deployed.image, deployed.hasPlugin];
  };

  it("is known by its container, where it left no record", () => {
    const pluginFile = "/opt/rabbitmq/plugins/rabbitmq_delayed_message_exchange-4.2.0.ez";
    assert.deepEqual(found(volume, pulled("4.2.8"), container("4.2.8")), [image("4.2.8"), false]);
    assert.deepEqual(found(volume, pulled("4.2.8"), container("4.2.8", pluginFile)), [image("4.2.8"), true]);
  });

  it("is never taken to have run an image that did not start", () => {
    const failed = [volume, pulled("4.3.6"), container("4.3.6", "/etc/rabbitmq/start.sh")];
    const record = stored("rabbitmq-topology:index:Broker", "mq", { image: image("4.1.8"), hasPlugin: false });
    assert.deepEqual(found(record, ...failed), [image("4.1.8"), false]);
    assert.deepEqual(found(...failed), [undefined, false]);
  });

  it("has no data once its volume is gone", () => assert.equal(found(pulled("4.2.8"), container("4.2.8")), undefined));
});
