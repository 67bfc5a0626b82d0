const globals = ["console", "fetch", "Headers", "TextDecoder", "TextEncoder", "URL"];

module.exports = [
  { files: ["**/*.js"], ...require("@eslint/js").configs.recommended },
  { languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, "readonly"])) } },
];
