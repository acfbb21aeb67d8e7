// Stands between a run and the management API, and lets its writes through one at a time. The states between them
// last milliseconds otherwise, so traffic would rarely meet one, and a kill would rarely leave one.

import { once } from "node:events";
import { createServer, type IncomingMessage, request as forward, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

export class Relay {
  /** Those that the broker has answered, in order. */
  readonly writes: string[] = [];
  private readonly server = createServer((request, response) => {
    this.relay(request, response).catch(() => response.destroy());
  });
  private lastWrite: Promise<unknown> = Promise.resolve();
  private isOpen = true;

  /** `afterWrite` runs when the broker has made a write, and before the run hears of it. */
  constructor(
    private readonly target: string,
    private readonly afterWrite: (count: number) => Promise<void>,
  ) {}

  /** Returns its URL. */
  async listen(port = 0): Promise<string> {
    await once(this.server.listen(port, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** Writes that are still waiting never reach the broker. */
  dropWrites(): void {
    this.isOpen = false;
  }

  async close(): Promise<void> {
    this.dropWrites();
    await this.lastWrite;
    const closed = once(this.server.close(), "close");
    this.server.closeAllConnections();
    await closed;
  }

  private async relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url = "", headers } = request;
    const body = await buffer(request);
    const ask = async () => {
      const onward = forward(this.target + url, { method, headers, agent: false }).end(body);
      const [answer] = (await once(onward, "response")) as [IncomingMessage];
      return { answer, content: await buffer(answer) };
    };
    const write = async () => {
      if (!this.isOpen) throw new Error("The run has ended.");
      const reply = await ask();
      const path = url.replace(/^\/api\//, "");
      this.writes.push(
        `${reply.answer.statusCode} ${method} ${path} ${path.startsWith("users/") ? "" : body.toString()}`,
      );
      await this.afterWrite(this.writes.length);
      return reply;
    };

    const reply = method === "GET" ? ask() : this.lastWrite.then(write);
    if (method !== "GET") this.lastWrite = reply.catch(() => undefined);
    const { answer, content } = await reply;
    response.writeHead(answer.statusCode ?? 502, answer.headers).end(content);
  }
}
