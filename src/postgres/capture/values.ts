// Turns the parameters that a client bound into text. Postgres itself reads those in a binary format, in the client's
// session, so that every type is understood, even one that the client has not committed.
import { tryParseJson } from '../../sql/index.js';
import type { Relay } from '../bridge/relay.js';
import type { SentParameter } from '../bridge/requests.js';

export interface ParameterTexts {
  /** null is SQL NULL, and undefined is a value that could not be read. */
  readonly values: readonly (string | null | undefined)[];
  /** The name of each type that the client declared. */
  readonly types: readonly (string | undefined)[];
}

/** A driver declares this type for a value that it leaves to Postgres. */
const UNKNOWN_TYPE = 705;

export async function readParameterTexts(
  parameters: readonly SentParameter[],
  relay: Relay,
): Promise<ParameterTexts> {
  const binary = parameters.flatMap((parameter) => {
    const { value, type } = parameter;
    return Buffer.isBuffer(value) && type !== 0 ? { parameter, type, bytes: value } : [];
  });
  const declared = parameters.filter(({ isDeclared, type }) => isDeclared && type !== UNKNOWN_TYPE);
  const items = [
    ...binary.map((_, index) => `pg_catalog.format('%s', $${index + 1})`),
    ...declared.map(({ type }) => `pg_catalog.format_type(${type}::pg_catalog.oid, -1)`),
  ];
  const sql = `SELECT pg_catalog.to_json(ARRAY[${items.join(', ')}])`;
  const json = items.length > 0 ? await relay.tryRead({ sql, parameters: binary }) : undefined;
  const texts = (tryParseJson(json) ?? []) as readonly string[];

  const values = new Map(binary.map(({ parameter }, index) => [parameter, texts[index]]));
  const types = new Map(declared.map((parameter, index) => [parameter, texts[binary.length + index]]));
  return {
    values: parameters.map((each) => (Buffer.isBuffer(each.value) ? values.get(each) : each.value)),
    types: parameters.map((each) => types.get(each)),
  };
}
