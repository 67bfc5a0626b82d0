const readonly = (names) => Object.fromEntries(names.map((name) => [name, "readonly"]));

module.exports = [
  { files: ["**/*.js", "**/*.cjs"], ...require("@eslint/js").configs.recommended },
  { languageOptions: { globals: readonly(["console", "fetch", "Headers", "TextDecoder", "TextEncoder", "URL"]) } },
  // The page runs in a browser and the glue in QuickJS, whose globals tsc knows.
  { files: ["host/cli/page/*.js", "plugins/js/glue/*.js"], rules: { "no-undef": "off" } },
];
