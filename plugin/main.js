// What Pulumi runs. It is the checkout's build, because Pulumi would compile the sources without our compiler options.

module.exports = () => require("../dist/components/provider/plugin").servePlugin(__dirname);
