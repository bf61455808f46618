// Run from the repository's root, so that it covers all JavaScript.
import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['bin/', 'dist/', '**/vendor/'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.nodeBuiltin }, rules: { 'no-var': 'error', eqeqeq: ['error', 'smart'] } },
];
