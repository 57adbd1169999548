// Formats numbers, lists and names for messages and reports.
import { closest, distance } from 'fastest-levenshtein';

const MAX_CHOICES = 20;

/** Writes an amount with its noun, such as "1 row" or "2,000 rows". */
export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${formatInteger(amount)} ${Math.round(amount) === 1 ? noun : plural}`;
}

export function formatInteger(amount: number): string {
  return Math.round(amount).toLocaleString('en-US');
}

/** Writes a fill, recall or other score from 0 to 1 with two decimals. */
export function formatScore(value: number): string {
  return (hundredths(value) / 100).toFixed(2);
}

/** Writes a score or its threshold as a percentage. It is rounded down to a tenth, so that a miss never prints as a tie. */
export function formatShare(value: number): string {
  return `${Math.floor(value * 1000 + 1e-6) / 10}%`;
}

/** A score in whole hundredths. It is rounded down, so that a score below its bar never prints as equal to it. */
export function hundredths(value: number): number {
  return Math.floor(value * 100 + 1e-6);
}

/** Says in plain words what a search with this score gets, such as "45% of its rows" or "all of the 10 nearest rows". */
export function describeScore(score: 'fill' | 'recall', value: number, k?: number): string {
  const percent = hundredths(value);
  const share = percent >= 100 ? 'all' : value === 0 ? 'none' : `${percent}%`;
  if (score === 'fill') return `${share} of its rows`;
  return `${share} of the ${k === undefined || k === 1 ? '' : `${formatInteger(k)} `}nearest rows`;
}

/** Writes items as "a, b and c". */
export function list(items: readonly string[]): string {
  const last = items.at(-1) ?? '';
  return items.length > 1 ? `${items.slice(0, -1).join(', ')} and ${last}` : last;
}

/** Says which names there are to choose from, as in "the tables are a and b" or "the only table is a". */
export function listChoices(names: readonly string[], noun: string, plural = `${noun}s`): string {
  if (names.length === 0) return `there are no ${plural}`;
  if (names.length === 1) return `the only ${noun} is ${list(names)}`;
  const more = names.length > MAX_CHOICES ? [`${formatInteger(names.length - MAX_CHOICES)} more`] : [];
  return `the ${plural} are ${list([...names.slice(0, MAX_CHOICES), ...more])}`;
}

/** Returns "did you mean ...?" if the word looks like a typo of a known word. */
export function didYouMean(word: string, known: readonly string[]): string | undefined {
  if (known.length === 0) return undefined;
  const guess = closest(word.toLowerCase(), known);
  const near = distance(word.toLowerCase(), guess.toLowerCase()) <= Math.max(1, Math.ceil(word.length / 4));
  return near ? `did you mean ${guess}?` : undefined;
}

/** The name itself, or else the first of name_2, name_3 and so on that is not taken. */
export function freeName(name: string, isTaken: (name: string) => boolean): string {
  let free = name;
  for (let copy = 2; isTaken(free); copy++) free = `${name}_${copy}`;
  return free;
}

/** Quotes text, where needed, so that a POSIX shell reads it as one word. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** The flag, after a space, with which a printed command names a config. The default config needs none. */
export function configFlag(config: string): string {
  return config === 'advisor.yaml' ? '' : ` --config ${shellWord(config)}`;
}

/** Writes a shell command to follow `--`. It is quoted as one word if the user's shell would run a part of it. */
export function commandWords(command: string): string {
  const isPlain = !/^\w+=/.test(command) && command.split(' ').every((word) => shellWord(word) === word);
  return isPlain ? command : shellWord(command);
}

/** Joins the sections that are not empty with blank lines, and ends the text with a line break. */
export function joinSections(sections: readonly (string | false | undefined)[]): string {
  return `${sections.filter(Boolean).join('\n\n')}\n`;
}

export function asJson(value: object): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function escapeRegExp(text: string): string {
  return text.replace(/[^\w]/g, '\\$&');
}

export function formatDuration(ms: number): string {
  if (ms >= 1000) return `${(ms / 1000).toFixed(1)} s`;
  return `${ms >= 100 ? formatInteger(ms) : ms.toFixed(1)} ms`;
}

export function formatBytes(bytes: number): string {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(1)} GB`;
  return bytes >= 1e6 ? `${(bytes / 1e6).toFixed(1)} MB` : `${formatInteger(bytes / 1e3)} kB`;
}

export function formatPercent(share: number): string {
  return `${formatInteger(100 * share)}%`;
}

/** Writes each option that has a value as `--name value`, quoted for a shell. */
export function shellFlags(options: Readonly<Record<string, string | number | undefined>>): string[] {
  return Object.entries(options).flatMap(([name, value]) =>
    value === undefined ? [] : `--${name} ${shellWord(String(value))}`,
  );
}
