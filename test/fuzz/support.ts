import fc from 'fast-check';
import { expect } from 'vitest';
import { AdvisorError } from '../../src/core/errors.js';

export const RUNS = {
  numRuns: Number(process.env.PROPERTY_RUNS ?? 100),
  seed: Number(process.env.PROPERTY_SEED ?? 1),
};

/** Checks a property, whose last argument is the predicate. */
export const holds = (...args) => fc.assert(fc.asyncProperty(...args), RUNS);

/** Characters that have tripped a reader up. */
const ODD = ['é', '😀', '\u00a0', '\u2028', '\uFEFF', '\f', '\x01', '\\', '\t', '\n', ' '];

/** Text made of the pieces that a reader looks for, in any order. */
export const soup = (pieces, maxLength = 14) =>
  fc
    .array(fc.oneof({ weight: 8, arbitrary: fc.constantFrom(...pieces) }, fc.constantFrom(...ODD)), {
      maxLength,
      size: 'max',
    })
    .map((chosen) => chosen.join(''));

/** Sound text, with a few stretches of it dropped or overwritten. */
export const mutated = (sound, pieces) =>
  fc
    .tuple(sound, fc.array(fc.tuple(fc.nat(), fc.nat(6), soup(pieces, 2)), { minLength: 1, maxLength: 3 }))
    .map(([text, edits]) =>
      edits.reduce((edited, [place, dropped, added]) => {
        const at = place % (edited.length + 1);
        return (edited.slice(0, at) + added + edited.slice(at + dropped)).toWellFormed();
      }, text),
    );

export const hostile = (sound, pieces) => fc.oneof(soup(pieces), mutated(sound, pieces));

/** What a reader answers, or undefined if it gave an error that has a fix and a place inside the file. */
export async function answerOrError(source, read) {
  try {
    return await read(source);
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    expect(error.help).not.toBe('');
    expectInside(source, error.position);
    return undefined;
  }
}

export function expectInside({ file, text }, { line = 1, column = 1, ...position }) {
  expect(position.file).toBe(file);
  expect(column).toBeGreaterThan(0);
  expect(text.split('\n')[line - 1].length + 1).toBeGreaterThanOrEqual(column);
}

/** The text of a file from a position on. */
export const textFrom = (text, { line, column }) =>
  text
    .split('\n')
    .slice(line - 1)
    .join('\n')
    .slice(column - 1);
