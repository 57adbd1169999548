// Finds SQL constants in text that is not a whole statement: a plan, a predicate, or a message that quotes one.

export interface SqlConstant {
  /** Without the quotes of a string, and with its escapes as they stand. */
  readonly text: string;
  readonly start: number;
}

export interface ComparedConstant extends SqlConstant {
  /** In lower case, the column or JSON key that the constant is compared with. */
  readonly subject: string;
}

const WORD = String.raw`[\p{L}\p{N}_$]`;
const STRING = String.raw`(?<!${WORD})E?'[^']*(?:''[^']*)*'(?!${WORD})`;
const NUMBER = String.raw`(?<!${WORD})-?\d+(?:\.\d+)?(?!${WORD})`;
const CONSTANT = `(?:${STRING}|${NUMBER})`;
const CASTS = String.raw`(?:::[\w."]+(?: varying| precision| with(?:out)? time zone)?(?:\[\])?\)*)*`;
const LIST = String.raw`${CONSTANT}${CASTS}(?:, ?${CONSTANT}${CASTS})*`;

const STRINGS = new RegExp(STRING, 'gu');
const CONSTANTS = new RegExp(CONSTANT, 'gu');
const COMPARISONS = [
  String.raw`(?<!${WORD}|:)(?<subject>${WORD}+)["')]*${CASTS} (?:=|<>|@>|&&|~~\*?) \(*(?<constants>${CONSTANT})`,
  String.raw`(?<!${WORD}|:)(?<subject>${WORD}+)["')]*${CASTS} (?:= ANY|<> ALL|IN) ?\(+(?:ARRAY\[)?(?<constants>${LIST})`,
  String.raw`\((?<constants>${CONSTANT})${CASTS} = (?:ANY )?\(*(?:${WORD}+\.)?"?(?<subject>${WORD}+)`,
].map((pattern) => new RegExp(pattern, 'dgiu'));

export function findStringConstants(text: string): SqlConstant[] {
  return [...text.matchAll(STRINGS)].map((match) => unquoted(match[0], match.index));
}

/** The constants that a column is compared with for equality or containment. */
export function findComparedConstants(text: string): ComparedConstant[] {
  return COMPARISONS.flatMap((pattern) => [...text.matchAll(pattern)]).flatMap(({ groups, indices }) => {
    const { subject = '', constants = '' } = groups ?? {};
    const [offset = 0] = indices?.groups?.constants ?? [];
    return [...constants.matchAll(CONSTANTS)].map((match) => ({
      ...unquoted(match[0], offset + match.index),
      subject: subject.toLowerCase(),
    }));
  });
}

/** The ways in which a value is written inside a string constant, an array or JSON. */
export function escapedSpellings(value: string): string[] {
  if (!/['"\\\p{Cc}]/u.test(value)) return [value];
  const escaped = [value, value.replace(/["\\]/g, '\\$&'), JSON.stringify(value).slice(1, -1)];
  const quoted = escaped.map((text) => text.replaceAll("'", "''"));
  return [...escaped, ...quoted, ...quoted.map((text) => text.replaceAll('\\', '\\\\'))];
}

function unquoted(constant: string, start: number): SqlConstant {
  const opening = constant.indexOf("'") + 1;
  return opening === 0
    ? { text: constant, start }
    : { text: constant.slice(opening, -1), start: start + opening };
}
