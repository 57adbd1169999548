// What a function does only for some arguments, which following it for one set of values does not show.
import type { Routine } from '../catalog.js';
import { tokenize } from '../parse.js';
import type { Source } from '../source.js';
import { readBody } from './body.js';
import type { Instruction, RowQuery } from './instruction.js';

export interface ConditionalStep {
  /** The conditions that lead to an instruction, and all of that instruction but its `query`. */
  readonly outline: string;
  readonly query?: Source;
}

/** One for each instruction that can decide the rows. Empty for a function in which no such instruction is conditional. */
export function listConditionalSteps({ name, body, language }: Routine): ConditionalStep[] {
  const steps = stepsIn(readBody({ file: name, text: body }, language), []);
  if (steps.every(({ guards }) => guards.length === 0)) return [];
  return steps.map(({ guards, parts, query }) => ({ outline: JSON.stringify([guards, parts]), query }));
}

interface Step {
  readonly guards: readonly string[];
  readonly parts: readonly string[];
  readonly query?: Source;
}

function stepsIn(body: readonly Instruction[], guards: readonly string[]): Step[] {
  const ofRows = ({ sql, using }: RowQuery): Step =>
    using ? { guards, parts: [sql, ...using].map(wordsOf) } : { guards, parts: [], query: sql };
  return body.flatMap((instruction): Step[] => {
    switch (instruction.kind) {
      case 'set':
        return [];
      case 'query':
        return [ofRows(instruction.query)];
      case 'if':
        return instruction.branches.flatMap(({ body }, index, all) =>
          stepsIn(body, [...guards, ...all.slice(0, index + 1).map(({ condition }) => wordsOf(condition))]),
        );
      case 'loop':
        return [
          ...(instruction.query ? [ofRows(instruction.query)] : []),
          ...stepsIn(instruction.body, guards),
        ];
      default:
        return [
          {
            guards,
            parts: ['name' in instruction ? instruction.name : instruction.kind, wordsOf(instruction.value)],
          },
        ];
    }
  });
}

function wordsOf(source: Source | undefined): string {
  return source
    ? tokenize(source)
        .tokens.map(({ keyword, text }) => keyword ?? text)
        .join(' ')
    : '';
}
