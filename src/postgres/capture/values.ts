// Asks Postgres, in a client's own session, what the wire does not show of a search: its binary values as text, and the
// settings that were made out of sight.
import { tryParseJson } from '../../sql/index.js';
import type { Relay } from '../bridge/relay.js';
import type { Execution, SentParameter } from '../bridge/requests.js';
import { STORED_SETTINGS } from '../catalog/roles.js';
import { IS_PLANNER_SETTING } from '../live/schema.js';

export interface ParameterTexts {
  /** null is SQL NULL, and undefined is a value that could not be read. */
  readonly values: readonly (string | null | undefined)[];
  /** The name of each type that the client declared. */
  readonly types: readonly (string | undefined)[];
}

/** A driver declares this type for a value that it leaves to Postgres. */
const UNKNOWN_TYPE = 705;

/** The bridge itself applies a stored search path, so that one is no setting of the client's. */
const SETTINGS_IN_FORCE = `
  SELECT pg_catalog.json_object_agg(name, pg_catalog.current_setting(name)) FROM (
    SELECT name FROM pg_catalog.pg_settings WHERE source = 'session' AND (${IS_PLANNER_SETTING}
      OR name = 'search_path' AND setting NOT IN (SELECT value FROM (${STORED_SETTINGS}) AS stored))
    UNION ALL SELECT 'role' WHERE pg_catalog.current_setting('role') <> 'none') AS made`;

/**
 * Reads the role and the planner settings right after a search, since a function or a DO block may have made them. One
 * that the search's own request names is left out, as it may have been made after the search.
 */
export async function readSettingsInForce(
  relay: Relay,
  executions: readonly Execution[],
  loginRole: string | undefined,
): Promise<Map<string, string>> {
  const settings = (tryParseJson(await relay.tryRead(SETTINGS_IN_FORCE)) ?? {}) as Record<string, string>;
  const isNamed = (name: string) =>
    executions.some(
      ({ sql }) => /\b(?:SET|RESET|set_config)\b/i.test(sql) && sql.toLowerCase().includes(name),
    );
  return new Map(
    Object.entries(settings).filter(
      ([name, value]) => !isNamed(name) && !(name === 'role' && value === loginRole),
    ),
  );
}

/** Postgres reads each binary value, so that every type is understood, even one that the client has not committed. */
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
