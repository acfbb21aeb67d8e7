// Stops a run at a known point, which watching its output cannot.

import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { atExit } from "./broker";

/** Relays to a broker's management API up to the first request that `isLast` picks, and answers no write after it. */
export async function stallAfter(broker, isLast) {
  let isPast = false;
  const server = createServer((request, response) => {
    const { method, url, headers } = request;
    if (isPast && method !== "GET") return void server.emit("stalled");
    isPast ||= isLast(request);
    const onward = forward(broker.endpoint + url, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(onward.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  atExit(() => server.close().closeAllConnections());
  return { endpoint: `http://127.0.0.1:${server.address().port}`, stalled: once(server, "stalled") };
}
