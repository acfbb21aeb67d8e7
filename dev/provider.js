// The entry point of our resources' provider where the package runs from its sources: in a clone, and in the tests.

require("tsx/cjs");
module.exports = require("../components/provider");
