import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import typescript from "typescript-eslint";

export default typescript.config(
  { ignores: ["gen", "node_modules", "test-results"] },
  js.configs.recommended,
  { files: ["**/*.js"], languageOptions: { globals: { Buffer: "readonly" } } },
  {
    files: ["**/*.{ts,tsx}"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  {
    files: ["src/**"],
    extends: [hooks.configs["recommended-latest"]],
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: "[name=/^(dangerouslySetInnerHTML|innerHTML|outerHTML|insertAdjacentHTML)$/]",
          message: "Names, labels and logs come from users, and must stay text.",
        },
      ],
    },
  },
);
