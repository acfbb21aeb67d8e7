// The entry point of the process that reads a program, where the package runs from its sources.

require("tsx/cjs/api").require("../components/reader", __filename);
