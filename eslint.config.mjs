import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const forbid = (...group) => ({
  "no-restricted-imports": ["error", { patterns: [{ group, message: "Imports run one way; see CONTRIBUTING.md." }] }],
});

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ["**/*.ts"],
    ignores: ["tests/**"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  { files: ["tests/**/*.ts"], extends: [typescript.configs.recommended], languageOptions: { globals: globals.mocha } },
  {
    files: ["model/**"],
    rules: forbid(
      "@pulumi/*",
      "node:fs*",
      "node:http*",
      "node:net",
      "**/client/*",
      "**/cli/*",
      "**/components/*",
      "**/dev/*",
    ),
  },
  { files: ["client/**"], rules: forbid("@pulumi/*", "**/cli/*", "**/components/*", "**/dev/*") },
  { files: ["cli/**"], rules: forbid("**/components/*", "**/dev/*") },
  { files: ["components/**"], rules: forbid("**/cli/*", "**/dev/*") },
);
