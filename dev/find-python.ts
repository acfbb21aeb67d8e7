// Finds a Python with what an example needs, in a virtual environment in the cache.

import { join } from "node:path";
import { installed } from "./installed";
import { CHECKOUT, onPath, run } from "./system";

/** The path of the interpreter, for a folder of the checkout that has a requirements.txt. */
export async function findPython(example = "examples/consumers"): Promise<string> {
  const python = (folder: string) => join(folder, "bin", "python");
  const environment = await installed(join(CHECKOUT, example, "requirements.txt"), async (cwd) => {
    if (!onPath("python3")) throw new Error(`Python 3 is missing. Install it, so that ${example} can run.`);
    await run("python3", ["-m", "venv", cwd]).catch(() => {
      throw new Error("Python cannot make a virtual environment. On Debian and Ubuntu, install python3-venv.");
    });
    const pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--requirement", "requirements.txt"];
    await run(python(cwd), pip, { cwd });
  });
  return python(environment);
}
