import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  {
    files: ["src/**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  { files: ["test/**/*.ts"], extends: [typescript.configs.strict] },
  { files: ["**/*.js"], ignores: ["example/page/**"], languageOptions: { globals: globals.node } },
  // Tests hand functions to the browser.
  { files: ["example/page/**", "test/**"], languageOptions: { globals: globals.browser } },
  { rules: { eqeqeq: "error" } },
);
