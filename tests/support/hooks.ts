import { cleanUp } from "./broker";

export const mochaHooks = { afterAll: cleanUp };

// Brokers run detached, so an interrupted run must end them itself.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => cleanUp().finally(() => process.exit(130)));
