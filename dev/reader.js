// The entry point of the process that reads a program, where the package runs from its sources.

const unregister = require("tsx/cjs/api").register();
require("../components/reader");
// The program is loaded as Pulumi would load it.
unregister();
