// What the formats that write JavaScript or TypeScript have in common.
import { extname } from 'node:path';
import { jsTemplate } from '../literals.js';
import { CodePrinter, RUN_EACH_ROW } from './code.js';
import type { MigrationDraft, Neighbours } from './formats.js';

/** Matches a migration, and not a file beside it such as index.ts. */
export const NUMBERED_MODULE = /^\d[^/]*(?<!\.d)\.[cm]?[jt]s$/i;

/** The test, in a function that sends `statement`, of whether its rows are statements too. */
export const RETURNS_STATEMENTS = `statement.trim().startsWith('${RUN_EACH_ROW}')`;

/** Prints a module in the style of the newest migration that is code, or else as package.json asks. */
export class ModulePrinter extends CodePrinter {
  readonly ending: string;
  readonly isTyped: boolean;
  readonly isCommonJs: boolean;

  constructor(draft: MigrationDraft) {
    super(draft, {
      comment: '//',
      indent: 1,
      quote: jsTemplate,
      constant: (name, value) => `const ${name} = ${value};`,
    });
    const code = findNewestModule(draft.neighbours);
    this.ending = code ? extname(code.name).toLowerCase() : '.js';
    this.isTyped = this.ending.endsWith('ts');
    this.isCommonJs = !this.isTyped && (code ? !/^\s*export\s/m.test(code.text) : !draft.neighbours.isModule);
  }

  /** The text in TypeScript, and nothing in JavaScript. */
  typed(text: string): string {
    return this.isTyped ? text : '';
  }

  /** An async function that the module exports. `parameter` includes its type. */
  exported(name: string, parameter: string, body: string): string {
    return this.isCommonJs
      ? `exports.${name} = async (${parameter}) => {\n  ${body}\n};`
      : `export async function ${name}(${parameter})${this.typed(': Promise<void>')} {\n  ${body}\n}`;
  }

  /** The first line of the function that sends the statements. `parameters` include their types. */
  runFunction(...parameters: string[]): string {
    const all = [...parameters, `statements${this.typed(': string[]')}`];
    return `async function run(${all.join(', ')})${this.typed(': Promise<void>')} {`;
  }
}

function findNewestModule({ files }: Neighbours) {
  return files.findLast(({ name }) => NUMBERED_MODULE.test(name));
}
