// scripts/lint puts the packages on NODE_PATH, which only `require` heeds.

const js = require("@eslint/js");

module.exports = [
  js.configs.recommended,
  { languageOptions: { globals: { console: "readonly", process: "readonly" } } },
];
