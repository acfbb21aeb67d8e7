// Which proxy the provider would use for a URL. It is written in Go, whose reading of NO_PROXY is not Node's.

import { BlockList, isIP } from "node:net";

const LOOPBACK = ["127.0.0.0/8", "::1"];

/** A URL's host, without the brackets of an IPv6 address. */
export function bareHost({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, "");
}

/** `setting` is the provider's own, which takes every request. Undefined is no proxy, and null is one that is not valid. */
export function proxyFor(url: URL, setting: string | undefined, env = process.env): URL | undefined | null {
  if (setting) return parseProxy(setting);
  const variable = (name: string) => env[name] || env[name.toLowerCase()] || "";
  const proxy = variable(url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY");
  const exempt = [...LOOPBACK, ...variable("NO_PROXY").toLowerCase().split(",")];
  if (proxy === "" || url.hostname === "localhost" || exempt.some((entry) => covers(entry.trim(), url)))
    return undefined;
  return parseProxy(proxy);
}

function parseProxy(text: string): URL | null {
  const url = URL.parse(text.includes("://") ? text : `http://${text}`);
  if (url === null || !/^(https?|socks5h?):$/.test(url.protocol) || url.hostname === "") return null;
  if (/%(?![\da-f]{2})/i.test(url.username + url.password)) return null;
  // Part of a password that was not percent-encoded would be printed as the proxy's host.
  return (url.pathname + url.search + url.hash).includes("@") ? null : url;
}

/** An entry is `*`, a range, or an address or domain with an optional port. A leading dot means subdomains only. */
function covers(entry: string, url: URL): boolean {
  if (entry === "*") return true;
  const host = bareHost(url);
  const [, name = entry, port] = /^\[(.+)\]:(\d+)$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? [];
  if (port !== undefined && port !== (url.port || (url.protocol === "https:" ? "443" : "80"))) return false;
  if (isIP(host)) return isInRange(host, name);
  const domain = name.replace(/^\*\./, ".");
  return domain !== "" && (domain.startsWith(".") ? host : `.${host}`).endsWith(domain.replace(/^\.?/, "."));
}

function isInRange(address: string, range: string): boolean {
  const family = (ip: string) => (isIP(ip) === 6 ? "ipv6" : "ipv4");
  const [, network = "", bits] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  const width = isIP(network) === 6 ? 128 : 32;
  if (!isIP(network) || Number(bits) > width) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(bits ?? width), family(network));
  return list.check(address, family(address));
}
