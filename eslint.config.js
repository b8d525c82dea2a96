import js from "@eslint/js";
import globals from "globals";

const markup = "Text from a trace must stay text: build elements with dom.js.";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["src/view/page/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "write"].map(
          (property) => ({ property, message: markup }),
        ),
      ],
    },
  },
  {
    // These hand some of their functions to the browser.
    files: ["tests/browser/*.js", "tests/*.js", "bench/*.js"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
