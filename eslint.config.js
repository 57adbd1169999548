import js from '@eslint/js';
import globals from 'globals';
import ts from 'typescript-eslint';
import { layers } from './scripts/layers.js';

export default ts.config(
  { ignores: ['dist', 'reports', 'test/generate/version-1/'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { curly: ['error', 'multi-line'] } },
  { files: ['**/*.ts'], extends: [ts.configs.recommended] },
  {
    files: ['src/**/*.ts'],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { advisor: { rules: { layers } } },
    rules: {
      'advisor/layers': 'error',
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    },
  },
  {
    files: ['src/**/*.ts'],
    ignores: ['src/core/index-methods.ts'],
    rules: {
      'no-restricted-syntax': [
        'error',
        {
          selector: 'Literal[value=/^(hnsw|ivfflat)([.]|$)/]',
          message: 'Read this from the table of index methods, in core/index-methods.ts.',
        },
      ],
    },
  },
);
