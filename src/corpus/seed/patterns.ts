import RandExp from 'randexp';
import { at, range, unique } from '../../core/index.js';
import { literal } from '../../sql/index.js';
import { Random } from '../random.js';

const CLASSES = {
  alnum: 'a-z0-9',
  alpha: 'a-z',
  lower: 'a-z',
  upper: 'A-Z',
  digit: '0-9',
  xdigit: 'a-f0-9',
  space: ' ',
};
const MAX_REPEATS = 8;
const MAX_LENGTH = 10_000;
const SAMPLES = 64;

/**
 * Text that might meet a pattern or a limit on length, as SQL over the row's number `n`. Forms that
 * differ from row to row come first. `words` are the literals in the conditions.
 */
export function textForms(words: readonly string[], n: string): string[] {
  const digits = `lpad(${n}::text, greatest(4, length(${n}::text)), '0')`;
  const letters = `translate(${digits}, '0123456789', 'abcdefghij')`;
  const tails = [digits, letters, `upper(${letters})`];
  const lengths = words.filter((word) => /^\d+$/.test(word) && Number(word) > 0 && Number(word) < MAX_LENGTH);
  const likes = words
    .filter((word) => word.includes('%'))
    .map((word) => word.replace(/\\(.)/g, '$1').split('%'));
  const matches = words
    .filter((word) => /[\^$[\\+*|]/.test(word))
    .map(samplesOf)
    .filter(({ length }) => length > 0);

  return [
    ...likes.map((parts) => parts.map(literal).join(` || ${digits} || `)),
    ...matches.flatMap((samples) => {
      const sample = literal(at(samples, 0));
      return [
        ...tails.map((tail) => `left(${sample}, -length(${digits})) || ${tail}`),
        ...tails.flatMap((tail) => [`${sample} || ${tail}`, `${tail} || ${sample}`]),
      ];
    }),
    ...lengths.flatMap((length) => [0, 1].map((more) => `rpad(${letters}, ${Number(length) + more}, 'x')`)),
    ...tails,
    `md5(${n}::text)::uuid`,
    `${letters} || '@example.com'`,
    `'https://example.com/' || ${letters}`,
    ...matches.flatMap((samples) => [cycle(samples.map(literal), n), literal(at(samples, 0))]),
  ];
}

/** SQL that takes each of the values in turn. */
export function cycle(values: readonly string[], n: string): string {
  return `(ARRAY[${values.join(', ')}])[1 + ${n} % ${values.length}]`;
}

function samplesOf(pattern: string): string[] {
  if (/\d{5}/.test(pattern)) return [];
  const source = pattern.replace(
    /\[:(\w+):\]/g,
    (all, name: string) => new Map(Object.entries(CLASSES)).get(name) ?? all,
  );
  const random = new Random(0, pattern);
  try {
    const generator = new RandExp(source);
    generator.max = MAX_REPEATS;
    generator.randInt = (least, most) => least + random.below(1 + most - least);
    return unique(range(SAMPLES).map(() => generator.gen()));
  } catch {
    // The literal was no pattern, or is one in a syntax that only Postgres has.
    return [];
  }
}
