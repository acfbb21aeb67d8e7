// A Pulumi project on disk, found and read as Pulumi would.

import { existsSync, statSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { isPlainObject } from "../model/util/collections";
import { readStackDocument } from "./files";

/** Where a file that a stack's config names may be. */
export interface ProjectFolders {
  /** The folder of `main`, in which Pulumi runs the program and the provider. */
  program: string;
  /** The folder of Pulumi.yaml. */
  root: string;
}

export interface PulumiProject extends ProjectFolders {
  name?: string;
  /** What Pulumi runs, from the program's folder: a file, or "." for the folder itself. */
  main: string;
  runtime: { name?: unknown; options?: Partial<Record<"typescript" | "tsconfig" | "nodeargs", unknown>> };
  /** The folder of the stack files. */
  stacks: string;
  /** What Pulumi.yaml sets for every stack. */
  config: Record<string, unknown>;
}

/** `base` is `Pulumi` or `Pulumi.<stack>`. */
export function pulumiFileIn(folder: string, base: string): string | undefined {
  return ["yaml", "yml", "json"].map((ending) => resolve(folder, `${base}.${ending}`)).find((file) => existsSync(file));
}

/** `folder` and each above it, until `find` finds something. */
export function findUpwards(folder: string, find: (folder: string) => string | undefined): string | undefined {
  return find(folder) ?? (folder === dirname(folder) ? undefined : findUpwards(dirname(folder), find));
}

export function findProjectFile(folder: string): string | undefined {
  return findUpwards(resolve(folder), (candidate) => pulumiFileIn(candidate, "Pulumi"));
}

export function findProject(folder: string): PulumiProject | undefined {
  const file = findProjectFile(folder);
  if (file === undefined) return undefined;
  const content = readStackDocument(file);
  const { name, main, runtime, stackConfigDir, config } = isPlainObject(content) ? content : {};
  const root = dirname(file);
  const inRoot = (path: unknown) => resolve(root, typeof path === "string" ? path : "");
  const isFolder = statSync(inRoot(main), { throwIfNoEntry: false })?.isDirectory();
  const values = Object.entries(isPlainObject(config) ? config : {}).map(
    ([key, entry]) => [key, isPlainObject(entry) ? (entry.value ?? entry.default) : entry] as const,
  );
  return {
    name: typeof name === "string" ? name : undefined,
    root,
    program: isFolder ? inRoot(main) : dirname(inRoot(main)),
    main: isFolder ? "." : basename(inRoot(main)),
    runtime: isPlainObject(runtime) ? runtime : { name: runtime },
    stacks: inRoot(stackConfigDir),
    config: Object.fromEntries(values.filter(([, value]) => value !== undefined)),
  };
}

/** The program's folder comes first, since that is where the provider looks for its own files. */
export function locate(file: string, { program, root }: ProjectFolders): string {
  return existsSync(resolve(program, file)) ? resolve(program, file) : resolve(root, file);
}
