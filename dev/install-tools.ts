// Installs what the tests need before they start, so that no test waits for a build.

import { findPrometheus } from "./find-prometheus";
import { findPulumi } from "./find-pulumi";
import { findPython } from "./find-python";
import { findDefaultRabbitmq } from "./find-rabbitmq";
import { main } from "./system";

main(async () => {
  for (const find of [findPulumi, findDefaultRabbitmq, findPrometheus, findPython]) await find();
});
