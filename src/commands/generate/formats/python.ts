// How the formats for Alembic and Django write Python.
import { pythonString } from '../literals.js';
import type { Language } from './code.js';

export const PYTHON: Language = {
  comment: '#',
  indent: 2,
  quote(text) {
    if (!text.includes('\n')) return pythonString(text);
    // A quote needs an escape only where it could be a part of the closing quotes.
    return `"""${text.replace(/\\|"(?="|$)/g, '\\$&').replaceAll('\r', '\\r')}"""`;
  },
  constant: (name, value) => `${name} = ${value}`,
};

/** Python's style guide asks for two blank lines around a function or a class. */
export function joinDefinitions(sections: readonly string[]): string {
  return `${sections.filter(Boolean).join('\n\n\n')}\n`;
}

/** The contents of the string literals in some Python. */
export function stringsIn(python: string): string[] {
  return [...python.matchAll(/#.*|"([^"\n]*)"|'([^'\n]*)'/g)].flatMap((match) => match[1] ?? match[2] ?? []);
}
