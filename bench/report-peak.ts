// Loaded into a measured process, to print its peak resident memory in KiB as it ends.

process.on("exit", () => console.error(process.resourceUsage().maxRSS));
